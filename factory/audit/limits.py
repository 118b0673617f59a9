"""What an export may hold. The manual states each of these."""

from assay.factory.refusal import Refusal

FILE_BYTES = 192 * 2**20
BARS = 1_000_000
RECEIPTS = 100_000
NESTING_DEPTH = 8
# A parser's memory grows with the quotes, commas and brackets, and not with the bytes.
MARKS = 24_000_000
CONTAINERS = 2_500_000
FIELDS_PER_OBJECT = 200
EVIDENCE_CHARS = 1_000_000
FIRST_YEAR, LAST_YEAR = 1800, 2199

# The gate's own work: a bootstrap's resamples times its weeks, and the stakes times the bars.
CELLS = 20_000_000


def hold(what: str, count: int, most: int) -> None:
    if count > most:
        raise Refusal(
            "export_too_large",
            f"An export may have at most {most:,} {what}, and this has more. Assay writes no "
            "such file, and reads none.",
        )
