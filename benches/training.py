"""Seconds per training step of driftline-train, beside the same model in PyTorch, on every core of a Linux machine.

    cargo build --release --package driftline-train
    pip install -r benches/requirements-training.txt
    python benches/training.py

Both have the same layers, batch shapes, objectives and optimiser, and both skip the convolutions' rows that no
objective reads. Start-up, simulation and PyTorch's warm-up are left out. driftline-train draws its batches as it goes;
PyTorch is handed ready ones, of random numbers. Runs are interleaved, and the figures are their medians.
"""

# PyTorch is not installed where this is type-checked, so its classes are `Any` there.
# mypy: disable-error-code="import-not-found, misc"

import argparse
import itertools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TRAINER = Path(__file__).resolve().parents[1] / "target/release/driftline-train"
# As in training/src.
WIDTH, CROPS, CROP_STEPS, ANCHORS, ANCHOR_SPACING, NEGATIVES, RECALLED_STEPS = 128, 8, 256, 32, 4, 32, 24
TARGET_SPANS, TARGET_HIDDEN, CODE_WIDTH, TEMPERATURE = [12, 48, 168], 64, 32, 0.1
HEADS, SPAN, HIDDEN, SLOPES, PAUSE_STEPS, RESTING_RATE = 4, 32, 256, [1.0, 0.25, 0.06, 0.015], 4.0, 0.02
FIRST_ANCHOR = CROP_STEPS - 1 - (ANCHORS - 1) * ANCHOR_SPACING
WARM_UP_STEPS = 5


class CausalConv(nn.Module):
    """Dilations 1 to 32, at the anchors only. Those are 4 steps apart, so the first two layers become strides of 2."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(3 * width, WIDTH) for width in [inputs] + [WIDTH] * 5)

    def forward(self, steps: Tensor) -> Tensor:
        signal = steps[:, FIRST_ANCHOR - 126 :]
        for layer, (stride, gap) in zip(self.layers, [(2, 1), (2, 1), (1, 1), (1, 2), (1, 4), (1, 8)], strict=True):
            length = signal.shape[1] - 2 * gap
            taps = [signal[:, tap * gap : tap * gap + length : stride] for tap in range(3)]
            signal = F.gelu(layer(torch.cat(taps, 2)))
        return signal


class Conv1d(nn.Module):
    """The same through `nn.Conv1d`. Which of the two is quicker depends on the CPU."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        strided = [nn.Conv1d(width, WIDTH, 3, stride=2) for width in [inputs, WIDTH]]
        dilated = [nn.Conv1d(WIDTH, WIDTH, 3, dilation=gap) for gap in [1, 2, 4, 8]]
        self.layers = nn.Sequential(*(part for layer in strided + dilated for part in [layer, nn.GELU()]))

    def forward(self, steps: Tensor) -> Tensor:
        return self.layers(steps[:, FIRST_ANCHOR - 126 :].mT).mT.contiguous()


def with_past(rows: Tensor) -> Tensor:
    """`[crops, time, width]` in blocks of SPAN steps, each with the block before it in front."""
    blocks = rows.unflatten(1, (-1, SPAN))
    return torch.cat([F.pad(blocks[:, :-1], (0, 0, 0, 0, 1, 0)), blocks], 2).flatten(0, 1)


def by_head(rows: Tensor) -> Tensor:
    return rows.unflatten(2, (HEADS, -1)).transpose(1, 2)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.key_and_value = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH)
        self.query, self.merge = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH))

    def forward(self, signal: Tensor, bias: Tensor) -> Tensor:
        normal = self.norm(signal)
        queries = by_head(self.query(normal).view(-1, SPAN, WIDTH))
        keys, values = map(by_head, with_past(self.key_and_value(normal)).chunk(2, 2))
        attended = F.scaled_dot_product_attention(queries, keys, values, attn_mask=bias)
        signal = signal + self.merge(attended.transpose(1, 2).reshape(signal.shape))
        return signal + self.feed(signal)


class Transformer(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.embed, self.actions = nn.Linear(inputs, WIDTH), nn.Linear(2, WIDTH, bias=False)
        self.layers, self.norm = nn.ModuleList(Layer() for _ in range(3)), nn.LayerNorm(WIDTH)
        lags = SPAN + torch.arange(SPAN)[:, None] - torch.arange(2 * SPAN)
        self.lags = torch.where((lags >= 0) & (lags <= SPAN), lags, 1e6)
        self.slopes = torch.tensor(SLOPES).view(HEADS, 1, 1)

    def forward(self, steps: Tensor) -> Tensor:
        rate, interval, presence = steps[..., 1:2], steps[..., 3:4], steps[..., 4:5]
        clock = with_past(PAUSE_STEPS * interval.abs()).cumsum(1)
        bias = -(clock[:, SPAN:] - clock.mT + self.lags)[:, None] * self.slopes
        signal = self.embed(steps) + self.actions((torch.cat([rate, -rate], 2) > RESTING_RATE * presence).float())
        for layer in self.layers:
            signal = layer(signal, bias)
        return self.norm(signal[:, FIRST_ANCHOR::ANCHOR_SPACING])


class Pipeline(NamedTuple):
    encoders: list[Callable[[int], nn.Module]]
    inputs: int
    predicted: int
    reconstructed: int
    steps: int


PIPELINES = {"tide": Pipeline([CausalConv, Conv1d], 3, 1, 2, 300), "battery": Pipeline([Transformer], 5, 2, 3, 40)}


class Batch(NamedTuple):
    steps: Tensor
    # For each horizon, a crop's positives and then its negatives.
    candidates: list[Tensor]
    recalled: Tensor
    hidden: Tensor


def random_batch(pipeline: Pipeline) -> Batch:
    steps = torch.randn(CROPS, CROP_STEPS, pipeline.inputs) * 0.1
    candidates = [torch.randn(CROPS, ANCHORS + NEGATIVES, span * pipeline.predicted) for span in TARGET_SPANS]
    recalled = torch.randn(CROPS, ANCHORS, RECALLED_STEPS * pipeline.reconstructed)
    return Batch(steps, candidates, recalled, (torch.rand_like(recalled) < 0.15).float())


class Learner(nn.Module):
    def __init__(self, encoder: nn.Module, pipeline: Pipeline) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, nn.Linear(WIDTH, RECALLED_STEPS * pipeline.reconstructed)
        self.predictors = nn.ModuleList(nn.Linear(WIDTH, CODE_WIDTH) for _ in TARGET_SPANS)
        self.targets = nn.ModuleList(
            nn.Sequential(nn.Linear(width, TARGET_HIDDEN), nn.GELU(), nn.Linear(TARGET_HIDDEN, CODE_WIDTH))
            for width in [span * pipeline.predicted for span in TARGET_SPANS]
        )
        self.log_variances = nn.Parameter(torch.zeros(len(TARGET_SPANS) + 1))

    def forward(self, batch: Batch) -> Tensor:
        contexts, losses = self.encoder(batch.steps), []
        for predictor, target, candidates in zip(self.predictors, self.targets, batch.candidates, strict=True):
            predictions = F.normalize(predictor(contexts), dim=2) / TEMPERATURE
            positives, negatives = F.normalize(target(candidates), dim=2).split([ANCHORS, NEGATIVES], 1)
            scores = torch.cat([(predictions * positives).sum(2, keepdim=True), predictions @ negatives.mT], 2)
            losses.append(-scores.log_softmax(2)[..., 0].mean())
        errors = F.huber_loss(self.decoder(contexts), batch.recalled, reduction="none")
        losses.append((errors * batch.hidden).sum() / batch.hidden.sum().clamp_min(1.0))
        return (torch.stack(losses) * (-self.log_variances).exp() + self.log_variances).sum()


class Timing(NamedTuple):
    seconds_a_step: float
    cores: float


def pytorch(encoder: nn.Module, pipeline: Pipeline, compiles: bool) -> Callable[[], Timing]:
    learner, batches = Learner(encoder, pipeline), [random_batch(pipeline) for _ in range(8)]
    parameters = list(learner.parameters())
    optimiser = torch.optim.AdamW(parameters, lr=2e-3, eps=1e-5, weight_decay=0.01, fused=True)
    loss_of = torch.compile(learner) if compiles else learner
    start = {name: value.clone() for name, value in learner.state_dict().items()}

    def train(steps: int) -> None:
        for batch in itertools.islice(itertools.cycle(batches), steps):
            loss = loss_of(batch)
            assert loss.isfinite()
            optimiser.zero_grad()
            loss.backward()
            # Each tensor is clipped by its own norm, as burn does it.
            gradients = [parameter.grad for parameter in parameters]
            scales = torch.stack(torch._foreach_norm(gradients)).reciprocal().clamp_max(1.0)
            torch._foreach_mul_(gradients, scales.tolist())
            optimiser.step()

    def run() -> Timing:
        learner.load_state_dict(start)
        train(WARM_UP_STEPS)
        wall, cpu = time.perf_counter(), time.process_time()
        train(pipeline.steps)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        return Timing(wall / pipeline.steps, cpu / wall)

    return run


def driftline(trainer: Path, name: str) -> Callable[[], Timing]:
    """Times from the line that ends the simulation to the one that ends the encoder's training."""
    steps = PIPELINES[name].steps

    def clocks_at(process: subprocess.Popen[str], text: str) -> tuple[float, float]:
        assert process.stderr
        if not any(text in line for line in process.stderr):
            raise SystemExit(f"{trainer} ended without printing {text!r}")
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return time.perf_counter(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def run() -> Timing:
        with tempfile.TemporaryDirectory() as out:
            command = [str(trainer), "--pipeline", name, "--streams", "4", "--steps", str(steps), "--out", out]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
                before, after = clocks_at(process, ": 4/4 "), clocks_at(process, f"train encoder: {steps}/{steps} ")
                process.kill()
        wall, cpu = after[0] - before[0], after[1] - before[1]
        return Timing(wall / steps, cpu / wall)

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trainer", type=Path, default=TRAINER)
    parser.add_argument("--pipeline", choices=PIPELINES, help="time only this one")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="also time torch.compile, which needs a C++ compiler")
    arguments = parser.parse_args()
    if not arguments.trainer.is_file():
        parser.error(f"{arguments.trainer} is missing: cargo build --release --package driftline-train")
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.set_num_threads(len(os.sched_getaffinity(0)))

    for name in [arguments.pipeline] if arguments.pipeline else PIPELINES:
        pipeline, contenders = PIPELINES[name], {"driftline-train": driftline(arguments.trainer, name)}
        for make, compiles in itertools.product(pipeline.encoders, [False, True][: 1 + arguments.compile]):
            encoder = make(pipeline.inputs)
            contenders[f"PyTorch, {type(encoder).__name__}{', compiled' * compiles}"] = pytorch(
                encoder, pipeline, compiles
            )
        runs = [[run() for run in contenders.values()] for _ in range(arguments.runs)]
        medians = [Timing(*map(statistics.median, zip(*timings, strict=True))) for timings in zip(*runs, strict=True)]
        for contender, timing in zip(contenders, medians, strict=True):
            print(f"{name:8} {contender:32} {1e3 * timing.seconds_a_step:6.2f} ms a step on {timing.cores:.2f} cores")
        ratio = medians[0].seconds_a_step / min(medians[1:]).seconds_a_step
        print(f"{name:8} driftline-train takes {ratio:.2f} times as long as the quickest PyTorch", flush=True)


if __name__ == "__main__":
    main()
