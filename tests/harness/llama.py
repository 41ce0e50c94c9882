"""A real model server, llama.cpp, with a small model from Hugging Face."""

import json
import os
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx
import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from tests.harness.servers import free_port, host, process
from tests.harness.waiting import wait_for

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "skill-operator")


def _program():
    found = shutil.which("llama-server") or shutil.which(CACHE / "llama.cpp/bin/llama-server")
    if not found and os.environ.get("CI") != "true":
        pytest.skip("needs llama.cpp, which `scripts/test` installs with micromamba")
    assert found, "llama-server is not installed"
    return found


def _settings(name):
    return json.loads(Path(hf_hub_download(MODEL, name)).read_bytes())


def _tensors():
    """Reads the safetensors file, whose bfloat16 numbers are the upper halves of float32."""
    data = np.memmap(hf_hub_download(MODEL, "model.safetensors"), mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            halves = data[start:][slice(*entry["data_offsets"])].view(np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def _convert(target):
    config, tokenizer = _settings("config.json"), _settings("tokenizer.json")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([kinds[number in special] for number in range(len(vocabulary))])
    gguf.SpecialVocab(
        Path(hf_hub_download(MODEL, "tokenizer_config.json")).parent, True
    ).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in _tensors():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp pairs a head's rows differently.
            tensor = (
                tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            )
        kind = np.float16 if tensor.ndim == 2 else np.float32
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), tensor.astype(kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _model_file():
    file = CACHE / f"{MODEL.partition('/')[2]}.gguf"
    if not file.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(f".{os.getpid()}")
        _convert(unfinished)
        unfinished.replace(file)
    return file


@contextmanager
def llama_server(context_length, key):
    """Yields the base URL of a server that takes only this key."""
    program, port = _program(), free_port()
    url = f"http://{host()}:{port}/v1"
    options = "--ctx-size", context_length, "--parallel", 1, "--threads", 1, "--api-key", key
    with process(
        program, "-m", _model_file(), "--host", host(), "--port", port, *options
    ) as server:

        def has_loaded():
            if server.poll() is not None:
                raise RuntimeError("llama-server has stopped")
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/health", trust_env=False).is_success

        wait_for(has_loaded)
        yield url
