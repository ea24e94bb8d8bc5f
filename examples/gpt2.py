"""GPT-2 written with fgrad's modules: load pretrained weights, fine-tune, and continue a text.

pip install ".[gpt2]"
python examples/gpt2.py              # downloads distilbert/distilgpt2, 350 MB
python examples/gpt2.py --compile    # the whole training step as one native call
python examples/gpt2.py --reference  # compare the logits with those of transformers
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import fgrad
import fgrad.numpy as fnp
from fgrad import nn, optim

TEXT = (
    "The lighthouse keeper counted the waves every evening. She wrote each number in a green "
    "notebook, and when the notebook was full she rowed to the village and bought another one."
)


class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.c_attn = nn.Linear(width, 3 * width)
        self.c_proj = nn.Linear(width, width)

    def forward(self, x):
        batch, length, width = x.shape
        packed = self.c_attn(x).reshape(batch, length, 3, self.heads, width // self.heads)
        query, key, value = (packed[:, :, part] for part in range(3))
        mixed = nn.dot_product_attention(query, key, value, is_causal=True)
        return self.c_proj(mixed.reshape(batch, length, width))


class Block(nn.Module):
    def __init__(self, width, heads, eps):
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.attn = Attention(width, heads)
        self.mlp = nn.Sequential(
            {
                "c_fc": nn.Linear(width, 4 * width),
                "act": nn.GELU("tanh"),
                "c_proj": nn.Linear(4 * width, width),
            }
        )

    def forward(self, x):
        x = x + self.attn(self.ln_1(x))
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    """Attributes are named as in the published checkpoints. There is no dropout."""

    def __init__(self, config):
        super().__init__()
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        self.wte = nn.Embedding(config["vocab_size"], width)
        self.wpe = nn.Embedding(config["n_positions"], width)
        blocks = [Block(width, config["n_head"], eps) for _ in range(config["n_layer"])]
        self.h = nn.Sequential(*blocks)
        self.ln_f = nn.LayerNorm(width, eps)

    def forward(self, tokens):
        x = self.wte(tokens) + self.wpe(np.arange(tokens.shape[1]))
        return nn.linear(self.ln_f(self.h(x)), self.wte.weight)


def find(model, name):
    """A file of a model in a local folder, or on the Hugging Face hub."""
    if Path(model).is_dir():
        return str(Path(model, name))
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, name)


def load_pretrained(source):
    model = GPT2(json.loads(Path(find(source, "config.json")).read_text()))
    weights = {}
    for name, value in fgrad.load(find(source, "model.safetensors")).items():
        # Checkpoints may also hold the causal mask, and a second copy of the token embedding.
        if not name.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight")):
            is_transposed = ".c_" in name and name.endswith("weight")
            weights[name.removeprefix("transformer.")] = value.T if is_transposed else value
    model.load_state_dict(weights)
    return model


def fine_tune(model, tokens, steps, rate=5e-5, compile=False):
    """Yield the loss before each step of learning to predict the next token."""
    optimizer = optim.AdamW(model.parameters(), lr=rate)

    def step(inputs, targets):
        optimizer.zero_grad()
        logits = model(inputs)
        loss = nn.cross_entropy(logits.reshape(targets.size, -1), targets.ravel())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    step = fgrad.jit(step) if compile else step
    for _ in range(steps):
        yield step(tokens[:, :-1], tokens[:, 1:]).item()


@fgrad.no_grad()
def generate(model, tokens, count):
    """Append the likeliest token, `count` times."""
    tokens = list(tokens)
    for _ in range(count):
        tokens.append(int(fnp.argmax(model(np.array([tokens]))[0, -1])))
    return tokens


def largest_difference_from_reference(model, source, tokens):
    import torch
    from transformers import AutoModelForCausalLM

    with torch.no_grad(), fgrad.no_grad():
        expected = AutoModelForCausalLM.from_pretrained(source)(torch.tensor(tokens)).logits
        return np.abs(model(tokens).numpy() - expected.numpy()).max()


def main():
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--compile", action="store_true", help="compile the training step")
    parser.add_argument("--reference", action="store_true", help="needs transformers and torch")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(find(options.model, "tokenizer.json"))
    tokens = np.array([tokenizer.encode(TEXT).ids])
    model = load_pretrained(options.model)
    if options.reference:
        difference = largest_difference_from_reference(model, options.model, tokens)
        print(f"largest difference from the reference logits: {difference:.1e}")
        if not difference < 1e-3:
            raise SystemExit("The logits do not match.")

    print("before:", repr(tokenizer.decode(generate(model, tokens[0, :4], 12))))
    start = time.perf_counter()
    for step, loss in enumerate(fine_tune(model, tokens, options.steps, compile=options.compile)):
        print(f"step {step}: loss {loss:.4f} ({time.perf_counter() - start:.2f} s)", flush=True)
        start = time.perf_counter()
    print("after: ", repr(tokenizer.decode(generate(model, tokens[0, :4], 12))))


if __name__ == "__main__":
    main()
