"""A number with its 95% interval."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

Z95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """An estimate of a property of the prepared state, with its 95% interval.

    Attributes:
        value: The estimate.
        low: The lower end of the 95% interval.
        high: The upper end.
        error: The standard error.
        modelled: The fraction, from 0 to 1, of the quantity that was not measured and so depends
            on the fitted model.
        determined: False if the data only bound the quantity. `value` is then NaN, `low` and `high`
            are the bounds with their shot noise, and `error` is that of the lower bound.
    """

    value: float
    low: float
    high: float
    error: float
    modelled: float = 0.0
    determined: bool = field(default=True, kw_only=True)

    @classmethod
    def from_variance(
        cls,
        value: float,
        variance: float,
        variance_derivative: float = 0.0,
        degrees_of_freedom: float = math.inf,
    ) -> Estimate:
        """Return the estimate with a given variance.

        Args:
            value: The estimate.
            variance: Its variance.
            variance_derivative: The derivative of the variance in the true value. The variance of
                counts vanishes where no error was observed, so the interval is Wilson's on the side
                where it grows.
            degrees_of_freedom: Those of the variance, for Student's t.

        Returns:
            The estimate with its 95% interval.
        """
        error, z = math.sqrt(variance), Z95
        if degrees_of_freedom < 1000:
            from scipy.special import stdtrit

            z = float(stdtrit(max(degrees_of_freedom, 1), 0.975))
        shift = Z95**2 * variance_derivative / 2
        long_side = abs(shift) + math.hypot(z * error, shift)
        below, above = (long_side, z * error) if shift < 0 else (z * error, long_side)
        return cls(float(value), float(value - below), float(value + above), error)

    @classmethod
    def without_bounds(cls, value: float) -> Estimate:
        """Return an estimate whose error is unknown.

        Args:
            value: The estimate.

        Returns:
            The estimate with an infinite interval.
        """
        return cls(float(value), -math.inf, math.inf, math.inf)

    def transform_affine(self, scale: float, offset: float) -> Estimate:
        """Return the estimate of ``scale · quantity + offset``, for a positive ``scale``.

        Args:
            scale: The factor.
            offset: The term to add.

        Returns:
            The transformed estimate.
        """
        value, low, high = (scale * v + offset for v in (self.value, self.low, self.high))
        return replace(self, value=value, low=low, high=high, error=scale * self.error)

    def add_variance(self, variance: float) -> Estimate:
        """Return the estimate with a further, independent Gaussian error of that variance.

        Args:
            variance: The variance to add.

        Returns:
            The estimate with a wider interval.
        """
        extra = math.sqrt(variance)
        low = self.value - math.hypot(self.value - self.low, Z95 * extra)
        high = self.value + math.hypot(self.high - self.value, Z95 * extra)
        return replace(self, low=low, high=high, error=math.hypot(self.error, extra))

    def clip_to_range(self, minimum: float, maximum: float) -> Estimate:
        """Return the estimate with its value clipped, and its interval shifted and then clipped.

        Args:
            minimum: The lowest possible value.
            maximum: The highest.

        Returns:
            The estimate within that range.
        """
        if not self.determined:
            low, high = (min(max(end, minimum), maximum) for end in (self.low, self.high))
            return replace(self, low=low, high=high)
        if (
            minimum <= self.low <= self.value <= self.high <= maximum
            and self.error <= maximum - minimum
        ):
            return self
        value = min(max(self.value, minimum), maximum)
        low, high = value - (self.value - self.low), value + (self.high - self.value)
        error = min(self.error, maximum - minimum)
        return replace(
            self, value=value, low=max(low, minimum), high=min(high, maximum), error=error
        )

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        if not spec:
            width = self.high - self.low
            spec = f".{min(8, 2 - math.floor(math.log10(width))) if 0 < width < 1e-3 else 4}f"
        value, low, high = (f"{v:{spec}}" for v in (self.value, self.low, self.high))
        return f"{value} [{low}, {high}]" if self.determined else f"between {low} and {high}"

    def __str__(self) -> str:
        return format(self)
