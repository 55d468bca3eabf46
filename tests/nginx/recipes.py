"""The manual's recipes, as pieces of configuration around the breaker `b`."""

from pathlib import Path

from .harness import HANDLERS

RECORD = "log_by_lua_block { resty.record() }\n"
FOLLOW = f"include {HANDLERS};\n"
# Debian installs these libraries under other names.
CLIENTS = {
    f"resty/{name}.lua": Path(f"/usr/share/lua/5.1/nginx/{name}.lua").read_text()
    for name in ("redis", "memcached")
}
CACHE_PATH = "proxy_cache_path @FOLDER@/cache keys_zone=pages:1m;"
CACHE = """
    proxy_cache pages;
    proxy_cache_valid 200 1m;
    add_header X-Cache $upstream_cache_status always;
"""


def admit(guard: str = "b", phase: str = "rewrite") -> str:
    return f"""{phase}_by_lua_block {{
        local ok, _, retry_after = resty.admit({guard})
        if not ok then return resty.reject(retry_after) end
    }}"""


def upstream(address: str, guard: str = "b", name: str = "origin") -> str:
    return f"""upstream {name} {{
        server {address};
        balancer_by_lua_block {{ resty.balance({guard}) }}
        keepalive 4;
    }}"""
