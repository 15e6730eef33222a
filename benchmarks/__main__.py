"""`python -m benchmarks [PART ...]` runs the named parts, or all of them."""

import sys

from benchmarks import accuracy, few_labels, speed

PARTS = {
    part.__name__: part
    for part in (
        accuracy.standard_runs,
        accuracy.large_frauds,
        accuracy.handbook_protocol,
        accuracy.small_files,
        few_labels.no_labels,
        few_labels.nine_labels,
        few_labels.forest_gain,
        few_labels.new_fraud,
        speed.features,
        speed.whole_backtest,
        speed.growth,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"No such part: {', '.join(unknown)}. The parts are {', '.join(PARTS)}.")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
