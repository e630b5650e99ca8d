"""SmolLM2 under Ollama, for the benchmarks that trial a real language model.

    micromamba create -y -p ./ollama -c conda-forge 'ollama=0.24.0=cpu*'
    hf download HuggingFaceTB/SmolLM2-360M-Instruct --local-dir model \\
        config.json model.safetensors tokenizer.json tokenizer_config.json

Then give a benchmark that folder and `--ollama ollama/bin/ollama`. It quantises the model to q8_0, serves it on
loopback, and resumes if it is run again. On an idle machine, add `--threads` with the number of cores.
"""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

MODELFILE = '''FROM {model}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER repeat_penalty 1.0
PARAMETER num_ctx {context}
PARAMETER num_thread {threads}
'''
_START_SECONDS = 60
_LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """What `serving` takes."""
    for add in (
        click.option("--threads", default=1, show_default=True, help="Ollama's. More help only on an idle machine."),
        click.option("--port", default=18432, show_default=True),
        click.option("--ollama", default="ollama", show_default=True, help="The program."),
        click.argument("out", type=click.Path(file_okay=False, resolve_path=True, path_type=Path)),
        click.argument("model", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)),
    ):
        command = add(command)
    return command


@contextmanager
def serving(
    ollama: str, model: Path, out: Path, port: int, threads: int, context: int = 1024, weights: str = "q8_0"
) -> Iterator[str]:
    """Ollama on loopback, with everything that it writes under `out`. With port 0 the system chooses one."""
    if not port:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
    host = f"127.0.0.1:{port}"
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise click.UsageError(f"Port {port} is in use. Give another with --port.")
    # Two slots keep each arm's prompt cached, although the arms take turns.
    settings = {"HOME": str(out), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_NUM_PARALLEL": "2"}
    environment = {**os.environ, **settings, "OLLAMA_MODELS": str(out / "models")}
    (out / "Modelfile").write_text(MODELFILE.format(model=model, threads=threads, context=context), encoding="utf-8")
    with (out / "ollama.log").open("wb") as log:
        server = subprocess.Popen([ollama, "serve"], env=environment, stdout=log, stderr=log)
        try:
            _wait_for(f"http://{host}")
            if subprocess.run([ollama, "show", "smollm2"], env=environment, stdout=log, stderr=log).returncode:
                create = [ollama, "create", "smollm2", "-q", weights, "-f", str(out / "Modelfile")]
                subprocess.run(create, env=environment, stdout=log, stderr=log, check=True)
            yield f"http://{host}/v1"
        finally:
            server.terminate()
            server.wait()


def _wait_for(url: str) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), _LOCAL.open(url, timeout=1):
            return
        time.sleep(0.2)
    raise click.ClickException("Ollama did not start. See ollama.log.")


def compare(control: str, treatment: str) -> list[str]:
    return ["--control", control, "--treatment", f"{treatment}.md", "--html", f"{treatment}.html"]


def run_memtrial(out: Path, url: str, name: str, *arguments: str) -> Any:
    """Runs one command on the suite in `out`, and returns its JSON, which it keeps as NAME.json."""
    environment = {name: value for name, value in os.environ.items() if name not in ("OPENAI_API_KEY", "MEMTRIAL_DB")}
    (result := out / f"{name}.json").unlink(missing_ok=True)
    command, started = [sys.executable, "-m", "memtrial", *arguments, "--json", result.name], time.monotonic()
    exit_code = subprocess.run(command, cwd=out, env={**environment, "SMOLLM2_URL": url}).returncode
    if not result.exists():
        raise click.ClickException(f"memtrial {arguments[0]} left no result (exit {exit_code}).")
    click.echo(f"\n{name}: exit {exit_code}, {time.monotonic() - started:.0f} s")
    return json.loads(result.read_text(encoding="utf-8"))
