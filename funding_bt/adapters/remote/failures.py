"""Collecting what goes wrong in a fetch, so that one failure does not stop the rest."""

from collections.abc import Callable
from dataclasses import dataclass, field

from funding_bt.adapters.remote.adapter import MALFORMED
from funding_bt.adapters.remote.client import Refused
from funding_bt.errors import FetchError, InputError


@dataclass
class Failures:
    """The failures of one venue, as sentences, each once."""

    venue: str
    messages: list[str] = field(default_factory=list)

    def attempt(self, step: Callable[[], None], symbol: str = "") -> bool:
        """Run `step`, which may be for one `symbol`, and return whether it succeeded."""
        subject = f"{self.venue} {symbol}".strip()
        try:
            step()
        except Refused as error:
            failure = f"{self.venue}: {error}"
        except (FetchError, InputError) as error:
            failure = f"{subject}: {error}"
        except MALFORMED as error:
            failure = f"{subject}: a reply is not in the venue's known form ({error!r})"
        else:
            return True
        if (sentence := failure.rstrip(".") + ".") not in self.messages:
            self.messages.append(sentence)
        return False
