"""The detectors, by the name of their check. Importing them loads no model."""

from agents_stream.guardrails.detectors.base import Detector
from agents_stream.guardrails.detectors.harmful_content import HarmfulContent
from agents_stream.guardrails.detectors.intellectual_property import IntellectualProperty
from agents_stream.guardrails.detectors.pii import Pii
from agents_stream.guardrails.detectors.prompt_attack import PromptAttack

DETECTORS: dict[str, type[Detector]] = {
    "pii": Pii,
    "harmful_content": HarmfulContent,
    "prompt_attack": PromptAttack,
    "intellectual_property": IntellectualProperty,
}
