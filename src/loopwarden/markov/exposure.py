"""When do the labels first fit no attack-free run?

The paper asks for certainty that an attack is under way *now*. That never comes if the attack can
end silently in any state, yet an operator would still want the alarm. So let the plant run free of
attacks until this one starts, in step with an observer that knows only the attack-free runs. The
attack is *exposed* if that observer runs out of states before the attack ends.
"""

from dataclasses import dataclass

from loopwarden.markov.arrays import Mask
from loopwarden.markov.detection import Detection
from loopwarden.markov.figures import Undefined
from loopwarden.markov.model import Model
from loopwarden.markov.observer import NO_ESTIMATE, Observer, TooLargeError, observe
from loopwarden.markov.verifier import Regions, Verifier, product


@dataclass(frozen=True)
class FirstAttack:
    """The runs up to the exposure or the end of one attack, with no other before it."""

    pairs: Verifier
    regions: Regions

    def exposure(self) -> Detection:
        return Detection(self.pairs.chain, self.regions)


class AttackFreeWatch:
    """Follows the labels through the model without its attacks, until they fit no run."""

    def __init__(self, model: Model, max_states: int) -> None:
        self._model, self._max_states = model, max_states
        self._normal = ~model.under_attack
        self._observer: Observer | None = None

    def first_attack(self, attacked: Mask) -> FirstAttack | Undefined:
        if not self._model.start[self._normal].any():
            return Undefined("every run starts under attack")
        source, target = self._model.table.source, self._model.table.target
        allowed = attacked[source] | (self._normal[source] & (self._normal | attacked)[target])
        ending = attacked[source] & ~attacked[target]
        try:
            self._observer = self._observer or observe(self._model, self._max_states, self._normal)
            pairs = product(self._observer, allowed, ending, self._max_states)
        except TooLargeError:
            return Undefined(f"it would take more than the limit of {self._max_states:,} states")
        inside = attacked[pairs.plant_state]
        if not inside.any():
            return Undefined("it never starts from attack-free operation")
        return FirstAttack(pairs, Regions(inside, inside & (pairs.estimate == NO_ESTIMATE)))
