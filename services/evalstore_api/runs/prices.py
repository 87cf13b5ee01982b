"""What tokens cost, by the list prices that genai-prices ships with. Nothing is fetched."""

from contextlib import suppress

from evalstore.models.agents import Usage


def cost_of(usage: Usage, model: str, url: str | None) -> float | None:
    """In US dollars. Where the URL is no known provider's, as behind a gateway, the model's maker sets the price."""
    import genai_prices  # Its tables take a while to load, and most servers never need them.

    tokens = genai_prices.Usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    # Inspect and many gateways put the provider before the model's own name, as in openai/gpt-4o.
    for name, provider_url in dict.fromkeys([(model, url), (model, None), (model.rpartition("/")[2], None)]):
        with suppress(LookupError):
            return float(genai_prices.calc_price(tokens, name, provider_api_url=provider_url).total_price)
    return None


def is_known(model: str, url: str | None) -> bool:
    return cost_of(Usage(input_tokens=1, output_tokens=1), model, url) is not None
