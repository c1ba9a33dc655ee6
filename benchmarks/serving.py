"""Load `tokenloom serve`, with keys and metrics on, with distinct prompts of 1 KB. Needs wrk.

speed: against a plain FastAPI route around transformers. soak: memory under load.
stall: small requests beside huge ones. cache: what a hit saves on each route.
"""

import argparse
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import inputs
import serving_cache
from processes import describe_machine, usable_cpus
from report import table

import tokenloom
from tokenloom.registry import api_keys

HERE = Path(__file__).parent
PROMPT_BYTES, MOST_PROMPTS = 1024, 50_000
PLAIN, CHAT = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Server:
    pid: int
    client: httpx.Client
    secret: str

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("mode", choices=["speed", "soak", "stall", "cache"])
    add("corpus", nargs="?", help="where prompts come from (default: Python's manual)")
    add("-t", "--tokenizer", help=f"a hub id (default: {PLAIN}; for chats, {CHAT})")
    add("--seconds", type=inputs.positive, help="of a round (default: 10) or a soak (600)")
    add("--rounds", type=inputs.positive, default=3, help="to take the median of (default: 3)")
    add("--connections", type=inputs.positive, default=32, help="(default: 32)")
    options = parser.parse_args()
    options.tokenizer = options.tokenizer or (CHAT if options.mode in ("stall", "cache") else PLAIN)
    return options


def read_prompts(corpus: str | None) -> list[str]:
    from pydoc_data.topics import topics

    prompts: list[str] = []
    for text in tokenloom.Corpus(corpus) if corpus else topics.values():
        data = text.encode()
        starts = range(0, len(data) - PROMPT_BYTES + 1, PROMPT_BYTES)
        prompts += (data[at : at + PROMPT_BYTES].decode(errors="ignore") for at in starts)
        if len(prompts) >= MOST_PROMPTS:
            break
    if not prompts:
        raise SystemExit(f"{corpus} has no document of {PROMPT_BYTES} bytes.")
    return prompts[:MOST_PROMPTS]


@contextmanager
def running(arguments: list[str], secret: str) -> Iterator[Server]:
    """On the first CPU. The last of its arguments will be its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["taskset", "-c", str(usable_cpus()[0]), sys.executable, *arguments, str(port)]
    headers, url = {"Authorization": f"Bearer {secret}"}, f"http://127.0.0.1:{port}"
    with (
        subprocess.Popen(command, env=os.environ | {"TOKENIZERS_PARALLELISM": "false"}) as process,
        httpx.Client(base_url=url, headers=headers, timeout=300, trust_env=False) as client,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    client.get("/openapi.json")
                    break
                time.sleep(0.2)
            yield Server(process.pid, client, secret)
        finally:
            process.terminate()


def load(server: Server, prompts: Path, seconds: int, connections: int) -> list[float]:
    """Requests per second, p50 and p99 in ms, and the server's CPU time for each in µs."""
    command = [
        *("taskset", "-c", str(usable_cpus()[-1]), "wrk", "-t1", f"-c{connections}"),
        *(f"-d{seconds}s", "--timeout=30s", "-s", str(HERE / "serving.lua")),
        *(str(server.client.base_url), "--", str(prompts), server.secret),
    ]
    before = server.cpu_seconds()
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    requests, failed, microseconds, p50, p99 = map(float, printed.splitlines()[-1].split())
    if failed:
        raise SystemExit(f"{failed:.0f} of {requests:.0f} requests failed.")
    cpu = (server.cpu_seconds() - before) / requests
    return [requests / microseconds * 1e6, p50 / 1000, p99 / 1000, cpu * 1e6]


def speed(ours: Server, prompts: list[str], file: Path, options: argparse.Namespace) -> None:
    with running([str(HERE / "serving_plain.py"), options.tokenizer], ours.secret) as plain:
        servers = {"tokenloom": ours, "FastAPI and transformers": plain}
        for text in prompts[:: len(prompts) // 100 + 1]:
            answers = [s.client.post("/v1/encode", json={"text": text}) for s in servers.values()]
            if answers[0].json()["ids"] != answers[1].json()["ids"]:
                raise SystemExit(f"The two give different ids for {text!r:.80}.")
        runs: dict[str, list[list[float]]] = {name: [] for name in servers}
        for seconds in [2] + [options.seconds or 10] * options.rounds:
            for name, server in servers.items():
                runs[name].append(load(server, file, seconds, options.connections))
    medians = {
        name: list(map(statistics.median, zip(*runs[name][1:], strict=True))) for name in runs
    }
    rows = [[name, *(f"{figure:.1f}" for figure in row)] for name, row in medians.items()]
    print(table(["Server", "Requests/s", "p50 ms", "p99 ms", "CPU µs each"], rows))
    first, second = medians.values()
    print(f"\n{first[0] / second[0]:.1f}x the requests per second.")


def soak(ours: Server, file: Path, options: argparse.Namespace) -> None:
    step, rows = max(1, (options.seconds or 600) // 10), [["0", f"{ours.megabytes():.1f}", "", ""]]
    for number in range(1, 11):
        rate, _, p99, _ = load(ours, file, step, options.connections)
        rows.append([str(number * step), f"{ours.megabytes():.1f}", f"{rate:.0f}", f"{p99:.1f}"])
    print(table(["Seconds", "Resident MB", "Requests/s", "p99 ms"], rows))


def stall(ours: Server, prompts: list[str]) -> None:
    joined = " ".join(prompts * (3000 // len(prompts) + 1))
    text = joined.encode()[:3_000_000].decode(errors="ignore")
    huge: dict[str, dict[str, Any]] = {
        "/v1/encode": {"text": text, "offsets": True, "tokens": True},
        "/v1/chunk": {"text": text, "max_tokens": 256},
        "/v1/chat": {"messages": [{"role": "user", "content": text}]},
    }
    rows = []
    for path, question in huge.items():
        body, waits = json.dumps(question, ensure_ascii=False).encode(), []
        with ThreadPoolExecutor() as pool:
            started = time.perf_counter()
            answer = pool.submit(ours.client.post, path, content=body)
            while not answer.done():
                asked = time.perf_counter()
                ours.client.post("/v1/encode", json={"text": prompts[0]}).raise_for_status()
                waits.append(time.perf_counter() - asked)
        answer.result().raise_for_status()
        seconds = time.perf_counter() - started, statistics.median(waits), max(waits)
        rows.append([path, *(f"{each * 1000:.1f}" for each in seconds)])
    print(table(["3 MB sent to", "Its ms", "Small ones' median ms", "Their worst ms"], rows))


def main() -> None:
    options = parse_options()
    prompts, tok = read_prompts(options.corpus), tokenloom.load(options.tokenizer)
    print(f"{describe_machine()}; {options.tokenizer}; {len(prompts)} passages\n")
    if options.mode == "cache":
        return serving_cache.compare(tok, prompts)
    if not shutil.which("wrk"):
        raise SystemExit("This needs wrk. Install it, as with apt-get install wrk.")
    with tempfile.TemporaryDirectory() as folder:
        file, registry = Path(folder, "prompts"), tokenloom.Registry(Path(folder, "registry.db"))
        lines = (json.dumps(prompt, ensure_ascii=False) + "\n" for prompt in prompts)
        file.write_text("".join(lines), encoding="utf-8")
        registry.promote(registry.publish("model", tok).reference, "prod")
        # Limits that are checked on every request, and never reached.
        limits = {"requests_per_minute": 10**8, "tokens_per_minute": 10**9}
        secret = api_keys.create(registry.database, "benchmark", **limits).secret
        arguments = ["-m", "tokenloom", "serve", f"--registry={registry.database.path}", "--port"]
        with running(arguments, secret) as ours:
            if httpx.get(ours.client.base_url.join("/metrics"), trust_env=False).status_code != 401:
                raise SystemExit("The server does not ask for keys.")
            if options.mode == "speed":
                speed(ours, prompts, file, options)
            elif options.mode == "soak":
                soak(ours, file, options)
            else:
                stall(ours, prompts)


if __name__ == "__main__":
    main()
