"""Times `contract` beside `torch.einsum`, with both errors against double precision."""

import statistics
from functools import partial

import tenfold
import torch
from measure import measure

# An equation, and the extents of its letters in alphabetical order.
CASES = [
    ("abc,cd->abd", (512, 512, 512, 64)),
    ("abc,bd->adc", (512, 512, 512, 64)),
    ("abc,ad->dbc", (512, 512, 512, 64)),
    ("abc,bd->adc", (1021, 509, 127, 33)),
    ("abc,bd->adc", (100003, 97, 3, 16)),
    ("abc,adc->bd", (512, 256, 512, 256)),
    ("abc,dba->cd", (256, 256, 1024, 128)),
    ("abcd,ce->abed", (96, 96, 96, 96, 16)),
    ("abcd,bde->aec", (96, 96, 96, 96, 32)),
    ("abcd,ebfd->aecf", (64, 48, 64, 48, 64, 64)),
    ("abcdef,cg->abgdef", (20, 20, 20, 20, 20, 20, 8)),
    ("abcdef,beg->agcdf", (20, 20, 20, 20, 20, 20, 24)),
    ("abc,acd->abd", (4096, 64, 64, 64)),
    ("abc,bdc->adc", (256, 256, 128, 256)),
    ("abc,dbe->adbce", (32, 64, 32, 32, 32)),
    ("abc,ad,be,cf->def", (512, 512, 512, 32, 32, 32)),
    ("abc,bd,cd->ad", (512, 512, 512, 32)),
    ("ab,acd,bce->de", (512, 512, 16, 512, 512)),
    ("abc,cde,bfdg,hge->afh", (512, 5, 512, 2, 512, 2, 5, 512)),
    ("abc,cde->abde", (16, 8, 16, 8, 16)),
]

OTHER_CASES = [
    ("ab,bc->ac", (4001, 3001, 2003)),
    ("abc,acd->abd", (50000, 12, 9, 7)),
    ("abc,c->ab", (700, 300, 301)),
    ("abc,b->ac", (700, 300, 301)),
    ("abc,abc->", (700, 300, 301)),
    ("abc,abc->abc", (700, 300, 301)),
    ("abc,acb->a", (700, 300, 301)),
    ("ab,ac->bc", (4000000, 10, 12)),
    ("abcde,fdgb->gaefc", (30, 31, 32, 33, 34, 13, 11)),
    ("abcdefgh,bdi->aicefgh", (9, 9, 9, 9, 9, 9, 9, 9, 40)),
]


def makes_a_copy(equation: str, operands: list[torch.Tensor]) -> bool:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
        torch.einsum(equation, *operands)
    return any(event.name == "aten::clone" for event in trace.events())


def compare_all(device: str, dtype: torch.dtype, other: bool) -> None:
    print(f"{dtype}\n{'':<54}Tenfold  PyTorch  ratio    error  its error")
    ratios = []
    for equation, extents in OTHER_CASES if other else CASES:
        shapes = ([extents[ord(letter) - ord("a")] for letter in term] for term in equation.split("->")[0].split(","))
        operands = [torch.randn(shape, dtype=dtype, device=device) for shape in shapes]
        ours, theirs = (measure(partial(run, equation, *operands), runs=40) for run in (tenfold.contract, torch.einsum))
        exact = torch.einsum(equation, *(x.to(torch.promote_types(dtype, torch.float64)) for x in operands))
        errors = "  ".join(f"{(result - exact).norm() / exact.norm():.1e}" for _, result in (ours, theirs))
        ratio, copies = theirs[0] / ours[0], makes_a_copy(equation, operands)
        ratios += [ratio] * copies
        name = f"{equation} {'x'.join(map(str, extents))}"
        print(f"{name:<52}{ours[0]:9.3f}{theirs[0]:9.3f}{ratio:7.2f}  {errors}{'  copies' * copies}", flush=True)
    print(f"Geometric mean where PyTorch copies: {statistics.geometric_mean(ratios):.2f}")
