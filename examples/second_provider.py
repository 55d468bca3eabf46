"""Asks one model provider, and another when the first is down: python second_provider.py QUESTION

The environment gives each SDK its key, and the models as OPENAI_MODEL and ANTHROPIC_MODEL.
"""

import os
import sys

import anthropic
import openai

import tripcoil.anthropic
import tripcoil.openai

first = openai.OpenAI(timeout=30, max_retries=0)  # the second provider is the retry
second = anthropic.Anthropic(timeout=30)
tripcoil.openai.guard(first)
tripcoil.anthropic.guard(second)


def ask(question: str) -> str:
    try:
        reply = first.responses.create(model=os.environ["OPENAI_MODEL"], input=question)
        return reply.output_text
    except openai.APIError as error:
        is_refused = isinstance(error, tripcoil.RejectedError | openai.RateLimitError)
        if not (is_refused or tripcoil.openai.is_outage(error)):
            raise  # a mistake of ours, which falling over would only hide
    message = second.messages.create(
        model=os.environ["ANTHROPIC_MODEL"],
        max_tokens=1024,
        messages=[{"role": "user", "content": question}],
    )
    return "".join(block.text for block in message.content if block.type == "text")


if __name__ == "__main__":
    print(ask(sys.argv[1]))
