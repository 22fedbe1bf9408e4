"""Generate text with typographic punctuation, units, formulas, signs and check boxes."""

from random import Random

from training.alphabet import CHECK_BOXES, CURRENCY_SYMBOLS
from training.text_generator import TextGenerator


def _split_templates(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(";"))))


# `TextGenerator.fill_phrase` lists the placeholders.
PUNCTUATION_TEMPLATES = _split_templates("""
    “{text}”; “{text}”; “{w}”,; “{text}.”; ‘{text}’; ‘{w}’; „{text}“; „{w}”; ‚{w}‘; «{text}»;
    « {w} »; »{w}«; ‹{w}›; "{text}"; "{w}"; '{w}'; '{text}'; {w}’s; {w}’s; {w}s’; l’{w}; d’{w};
    {w}n’t; {w}'s; l'{w}; {n}'{n}"; {n}'{d}{d}{d}.{d}{d}; {n}’{d}{d}{d}; {n}–{n}; {n}–{n};
    {n} – {n}; {n}-{n}; {w}–{w}; {w} – {w}; {w} – {text}; {w}—{w}; {w} — {w}; {w} — {text};
    — {text}; – {text}; {w}-{w}; {w}-{w}; {w} - {w}; --{w}; {w}_{w}; {w}…; {w}†; {w}‡; ¶{_}{n};
    §{_}{n}; • {text}; {w} · {w}; {w}™; {w}®; © {n}; №{_}{n}; {n}º; {n}ª; {w} → {w}; ← {w}
""")
UNIT_TEMPLATES = _split_templates("""
    {n}{_}m²; {n}{_}cm²; {n}{_}km²; {n}{_}m³; {n}{_}m/s²; {n}{_}µm; {n}{_}µg; {n}{_}μF; µs;
    {n}{_}Ω; {n}{_}kΩ; {n}{_}MΩ; {n}{_}‰; {n}{_}%; {n}{_}°C; −{n}{_}°C; {n}°; {n}{_}zł; {n}{_}Kč;
    {n}{_}đ; {n}½; {n}¼; {n}¾; ½ {w}; ¼; ¾; {d}⅓; ⅔; {n}{_}×{_}{n}; {n}{_}×{_}{n}; {n}{_}x{_}{n};
    {n}×; {n}{_}{currency}; {currency}{_}{price}; {currency}{price}; {currency}{price};
    {price}{_}{currency}; {n}{_}кг; {n}{_}руб.; {n}{_}г.
""")
FORMULA_TEMPLATES = _split_templates("""
    10{sup}; 10{sup}; 10⁻{sup}; {n}{_}×{_}10{sup}; {n}{_}×{_}10⁻{sup}; {n}{sup}; {v}{sup}; {v}ⁿ;
    {w}{sup}; {w}{sup}; {w}.{sup}; {w},{sup}; {sup}{_}{w}; {n} {v}⁻{sup}; {A}{v}⁺; {A}{v}{sup}⁺;
    {v}{sub}; {A}{sub}; {A}{sub}{A}; {A}{A}{sub}; {A}{sub}{A}{sub}; {A}{sub}{A}O{sub}; {w}{sub};
    {v}{sup}{_}{operator}{_}{v}{sup}; {v}{sub}{_}{relation}{_}{n}; {v}{_}{relation}{_}{n};
    {v}{_}{relation}{_}{n}; {relation}{_}{n}; {relation}{_}{n}; {n}{_}{operator}{_}{n};
    {v}{_}{operator}{_}{v}{_}{relation}{_}{n}; ±{_}{n}; −{n}; −{v}; √{n}; √{v}; ∞; {v}{_}→{_}∞;
    ∑{_}{v}; ∫{_}{v}; ∂{v}; ∇{v}; Δ{A}; Δ{v}; {d}π{v}; {v} ∈ {A}; {A} ∩ {A}; {A} ∪ {A}; {A} ⊂ {A};
    ∀{v}; ∃{v}; {A} ⇒ {A}; {A} ↔ {A}; {n} → {n}; ↑{_}{n}; ↓{_}{n}; {greek}; {greek}-{w};
    {greek}{_}{relation}{_}{n}; {A}{A}-{d}{greek}
""")
MARK_TEMPLATES = _split_templates("""
    {box}; {box} {w}; {box} {text}; {w} {box}; {box} {w}  {box} {w}; {box}{w}; {w}: {box} {w};
    ✓; ✓ {w}; ✗; ✗ {w}; ★; ★ {w}
""")
_CHOICES = {
    "currency": CURRENCY_SYMBOLS + "₹₹€€£¥",
    "operator": "++−−-×÷±·/",
    "relation": "===<>≤≤≥≥≈≈≠≠≡",
    "greek": "ααββγδεθλμπρστφχψωΣΦΩ",
    "box": CHECK_BOXES,
}


class SymbolTextGenerator:
    def __init__(self, text_generator: TextGenerator, random: Random) -> None:
        self.text_generator = text_generator
        self.random = random

    def generate_line(self, templates: tuple[str, ...]) -> str:
        """Fill one of `templates`, and put words around it at random."""
        phrase = self.text_generator.fill_phrase(self.random.choice(templates), _CHOICES)
        return self.text_generator.add_context_words(phrase)

    def generate_signed_amount(self) -> str:
        """Generate an amount whose sign may be detached, as in the column of a statement."""
        random, text_generator = self.random, self.text_generator
        sign, gap = random.choice("--–––−++"), " " * random.choice((0, 1, 1, 1, 2, 3, 5))
        amount = text_generator.generate_price()
        texts = (sign + gap + amount, amount + gap + sign, sign)
        return text_generator.add_context_words(random.choices(texts, (15, 3, 2))[0])
