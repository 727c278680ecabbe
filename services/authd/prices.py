"""What a call to a model costs."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from housekey.common.settings import Price


@dataclass(frozen=True)
class Usage:
    # Those that were read from or written to the provider's cache included.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Prices:
    def __init__(self, own: Mapping[str, Price]) -> None:
        self._own = own

    def micro_dollars(self, usage: Usage, model: str, base_url: str) -> int | None:
        """None if the price is not known. The first call loads the list, so make it in a thread."""
        if price := self._own.get(model):
            return round(usage.input_tokens * price.input + usage.output_tokens * price.output)
        import genai_prices

        # A gateway of the owner's may stand before a paid model, so its name alone counts too.
        for url in (base_url, None):
            with suppress(LookupError, ValueError):
                calculation = genai_prices.calc_price(genai_prices.Usage(**vars(usage)), model, provider_api_url=url)
                return round(calculation.total_price * 1_000_000)
        return None


def known_window(model: str, base_url: str) -> int:
    """0 unless the list knows this model at this provider: another server may give the same model less room."""
    import genai_prices

    with suppress(LookupError, ValueError):
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_api_url=base_url).model.context_window or 0
    return 0
