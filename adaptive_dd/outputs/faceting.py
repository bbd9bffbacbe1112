"""What the doubt about a mesh's curved surfaces does to an output."""

from collections.abc import Sequence

from adaptive_dd.bounds.geometry import field_errors
from adaptive_dd.expressions.symbols import jets_in
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.geometry.faceting import geometry_error
from adaptive_dd.outputs.integrand import Reading
from adaptive_dd.problem.statements.outputs import Output


def faceting_errors(
    solution: Corrected, output: Output, readings: Sequence[Reading]
) -> list[float]:
    """Return the error of each of an output's readings.

    A reading of the fields' values errs as they do. One that holds a length, through its measure or
    through a derivative, errs by a share of its own size. An integral of values errs in both ways.
    """
    in_fields, errors = field_errors(solution)[1], []
    for reduction, reading in zip(output.reductions, readings, strict=True):
        mesh = None if reading.is_faceted else solution.partition.mesh
        share, slope, _ = geometry_error(solution.problem.domain, mesh)
        if any(jet.order for jet in jets_in(reduction.integrand)):
            errors.append(
                reading.size * (share if reduction.kind in ("integral", "mean") else slope)
            )
        else:
            is_sum = reduction.kind == "integral" or not reading.response
            errors.append(in_fields * reading.response + share * reading.size * is_sum)
    return errors
