"""The measures of a body that SUV can be normalised by, as DICOM's SUVType defines them."""

from collections.abc import Callable

Formula = Callable[[float, float], float]


def _james(male_factor: float) -> tuple[Formula, Formula]:
    return (
        lambda kg, cm: 1.10 * kg - male_factor * (kg / cm) ** 2,
        lambda kg, cm: 1.07 * kg - 148 * (kg / cm) ** 2,
    )


# Each SUVType's mass in kg, for a man and for a woman, from the weight and the height.
MASSES: dict[str, tuple[Formula, Formula]] = {
    "LBM": _james(120),
    "LBMJAMES128": _james(128),
    "LBMJANMA": (
        lambda kg, cm: 9270 * kg / (6680 + 216 * kg / (cm / 100) ** 2),
        lambda kg, cm: 9270 * kg / (8780 + 244 * kg / (cm / 100) ** 2),
    ),
    "IBW": (
        lambda kg, cm: 48.0 + 1.06 * (cm - 152),
        lambda kg, cm: 45.5 + 0.91 * (cm - 152),
    ),
}


def mass_in_grams(suv_type: str, sex: str, kg: float, cm: float) -> float:
    """Lean or ideal mass. For the sex O it is the mean of a man's and a woman's."""
    male, female = (1000 * formula(kg, cm) for formula in MASSES[suv_type])
    return {"M": male, "F": female, "O": (male + female) / 2}[sex]


def surface_in_square_cm(kg: float, cm: float) -> float:
    """Du Bois's body surface area."""
    return float(71.84 * kg**0.425 * cm**0.725)
