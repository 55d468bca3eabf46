/* The retry budget: what recent calls have earned, less what retries have spent. */
#ifndef TRIPCOIL_RETRY_BUDGET_H
#define TRIPCOIL_RETRY_BUDGET_H

#include "circuit/circuit.h"

/* Comes before each call of a breaker with a budget. It writes once in a second. */
void tc_budget_age(tc_circuit *circuit, double now);

/* Balances may be added up. The budget is not overspent while it covers their sum. */
int64_t tc_budget_balance(tc_circuit *circuit, double now);
bool tc_budget_covers(int64_t balance);

/* One retry. */
void tc_budget_spend(tc_circuit *circuit, double now);
void tc_budget_refund(tc_circuit *circuit, double now);

#endif
