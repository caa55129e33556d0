"""Compresses a pretrained language model with no retraining, and measures its perplexity. Needs transformers."""

import argparse
from pathlib import Path

import torch
from tenfold import nn
from training import DEVICE, size
from transformers import AutoModelForCausalLM, AutoTokenizer

WINDOW = 512


@torch.no_grad()
def perplexity(model: torch.nn.Module, windows: torch.Tensor) -> float:
    return torch.stack([model(tokens, labels=tokens).loss for tokens in windows.split(1)]).mean().exp().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a text to predict, of which up to 8,192 tokens are used")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--tol", type=float, nargs="+", default=[0.1, 0.2, 0.35])
    parser.add_argument("--format", choices=["tt", "ht"], default="tt")
    parser.add_argument("--layers", action="store_true", help="print each layer's size and error")
    arguments = parser.parse_args()
    model = AutoModelForCausalLM.from_pretrained(arguments.model).to(DEVICE)
    words = " ".join(arguments.text.read_text(encoding="utf-8").split())
    tokens = AutoTokenizer.from_pretrained(arguments.model)(words, truncation=True, max_length=16 * WINDOW).input_ids
    window = min(WINDOW, len(tokens))
    windows = torch.tensor(tokens, device=DEVICE).unfold(0, window, window)
    print(f"dense     {size(model):>12,} parameters; perplexity {perplexity(model, windows):.1f}")
    for tol in arguments.tol:
        small, report = nn.compress(model, tol, format=arguments.format)
        replaced = sum(layer.kept is None for layer in report.layers)
        print(
            f"tol {tol:<6}{size(small):>12,} parameters; perplexity {perplexity(small, windows):.1f}; "
            f"{replaced} of {len(report.layers)} large layers replaced",
            flush=True,
        )
        if arguments.layers:
            print(report)


if __name__ == "__main__":
    main()
