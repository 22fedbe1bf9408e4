"""Generate the text of a line: prose, word lists, code, and the fields of receipts and forms."""

import calendar
import re
import string
from collections.abc import Mapping
from random import Random

from training.alphabet import ASCII, SUBSCRIPTS, SUPERSCRIPTS, WESTERN_LETTERS, WESTERN_SYMBOLS
from training.corpus import Corpus

UNITS = ("kg", "g", "ml", "L", "cm", "mm", "m", "pcs", "oz", "lb", "x", "W", "V", "MB", "°C", "%")
# Placeholders: 9 is a digit, 1 is a digit that is usually small, and A is an uppercase letter.
NUMBER_TEMPLATES = (
    *("9", "9", "99", "99", "999", "9999", "99999", "9%", "99%", "9.99%", "9.9", "9.999", "#999"),
    *("19/19/2019", "19-19-2019", "19/19/99", "19.19.2099", "2019-19-19", "19:99", "19:99:99"),
    *("9:99 AM", "19:99 PM", "19-9999 9999", "(999) 999-9999", "+99 9-999999", "999-999", "1999"),
    *("(1999)", "[9]", "[99]", "9.9.9", "9/99", "99-A", "A9", "9 x", "9X", "@9.99", "9,999"),
)
ACCOUNT_TEMPLATES = (
    *("9999 9999 9999 9999", "9999 999999 99999", "9999-9999-9999", "9999999999999", "999 999 999"),
    *("AA99 9999 9999 9999 99", "AA99 AAAA 9999 9999", "AA999999999999"),
)
PLATE_TEMPLATES = (
    *(
        "AA99 AAA",
        "AA-999-AA",
        "A AA 9999",
        "9AAA999",
        "AAA 9999",
        "AAA-999",
        "9999 AAA",
        "99-AAA-9",
    ),
    *("A·99999", "A·A9999", "A·9A999", "A·AA999", "A99999", "AA999A", "AA 99999"),
)
FORM_WORDS = (
    *("total", "sub total", "subtotal", "amount", "amt", "price", "unit", "qty", "quantity"),
    *("item", "items", "description", "discount", "disc", "tax", "VAT", "GST", "rate", "net"),
    *("gross", "incl.", "excl.", "cash", "card", "change", "paid", "due", "balance", "payment"),
    *("rounding", "invoice", "receipt", "bill", "order", "date", "time", "no", "no.", "no.", "ID"),
    *("ref", "code", "tel", "fax", "cashier", "customer", "table", "store", "thank you", "sales"),
    *("account", "name", "address", "street", "road", "Co.", "Ltd", "page", "of", "and", "to"),
)
PUNCTUATION_FORMATS = (
    *("{}:", "{}:", "{} :", ": {}", "{}.", "{}.", "{},", "{},", "({})", "({})", "[{}]", "*{}"),
    *("** {} **", "{} -", "-{}", "{} #", "{} =", "{} &", "{}!", "{}?", "{};", '"{}"', "{}'s"),
    *("«{}»", "¿{}?", "¡{}!", "<{}>", "{} @", "{} +", "{} %", "{}®", "© {}"),
)
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class TextGenerator:
    def __init__(self, corpus: Corpus, random: Random) -> None:
        self.corpus = corpus
        self.random = random
        self.accented_words = [word for word in corpus.words if not word.isascii()]
        self.placeholder_generators = {
            "_": lambda: random.choice(("", " ")),
            "A": lambda: random.choice(string.ascii_uppercase),
            "d": lambda: random.choice(string.digits),
            "v": lambda: random.choice("abcdefhkmnrstxxyyz"),
            "n": self._generate_quantity,
            "w": self.generate_word,
            "price": self.generate_price,
            "code": self._generate_code,
            "text": lambda: self._generate_prose(random.randint(2, 14)),
            "sup": lambda: self._generate_index(SUPERSCRIPTS[:10]),
            "sub": lambda: self._generate_index(SUBSCRIPTS),
        }

    def fill_phrase(self, template: str, choices: Mapping[str, str] | None = None) -> str:
        """Replace each `{name}` by its placeholder generator's text, or one of `choices[name]`."""

        def generate_value(match: re.Match[str]) -> str:
            if choices and match[1] in choices:
                return self.random.choice(choices[match[1]])
            return self.placeholder_generators[match[1]]()

        return _PLACEHOLDER.sub(generate_value, template)

    def add_context_words(self, text: str) -> str:
        before, after = self.random.choices(("", "{w}", "{text}", "{n}"), (10, 3, 6, 1), k=2)
        return f"{self.fill_phrase(before)} {text} {self.fill_phrase(after)}".strip()

    def _generate_quantity(self) -> str:
        fraction = self.random.choices(("", ".9", ".99", ",9"), (16, 2, 2, 1))[0]
        return self.generate_integer() + self.fill_template(fraction)

    def _generate_index(self, digits: str) -> str:
        """Generate an exponent or an index of one or two of the ten `digits`."""
        random = self.random
        return "".join(random.choices(digits + 2 * digits[2:4], k=random.choice((1, 1, 1, 2))))

    def _generate_prose(self, length: int) -> str:
        return self._sample_excerpt(self.random.choice(self.corpus.english), length)

    def generate_line(self, receipt_probability: float) -> str:
        """Generate receipt fields with probability `receipt_probability`, else running text."""
        random = self.random
        if random.random() < receipt_probability:
            return self._generate_receipt_fields(
                random.choice((1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5))
            )
        length = random.randint(2, random.choice((20, 44)))
        draw = random.random()
        if draw < 0.66:
            text = self._generate_prose(length)
        elif draw < 0.8:
            text = self._sample_excerpt(random.choice(self.corpus.other_languages), length)
        elif draw < 0.88:
            words = random.choice((self.corpus.words, self.accented_words))
            text = " ".join(random.choices(words, k=1 + length // 14))
        elif draw < 0.95:
            return self._sample_excerpt(self.corpus.code, length)
        else:
            characters = random.choice(
                (ASCII + WESTERN_LETTERS, ASCII, WESTERN_LETTERS + WESTERN_SYMBOLS + string.digits)
            )
            return "".join(random.choices(characters + " " * 12, k=1 + length // 2)).strip()
        text = random.choices((str, str.upper, string.capwords), (0.8, 0.1, 0.1))[0](text)
        return self._apply_typography(text) if random.random() < 0.6 else text

    def generate_sign_text(self) -> str:
        """Generate the text of a storefront or a street sign."""
        random = self.random
        words = [self._generate_sign_word() for _ in range(random.choices((1, 2), (92, 8))[0])]
        convert_case = random.choices((str.upper, string.capwords, str.lower), (58, 33, 9))[0]
        text = convert_case(" ".join(words))
        return random.choice(PUNCTUATION_FORMATS).format(text) if random.random() < 0.03 else text

    def generate_plate_number(self) -> str:
        return self.fill_template(self.random.choice(PLATE_TEMPLATES))

    def generate_serial_number(self) -> str:
        """Generate random letters and digits, as in a voucher code or a hash."""
        random = self.random
        character_sets = (string.ascii_uppercase, string.ascii_uppercase + string.digits, "ABCDEF")
        code = "".join(
            random.choices(random.choice(character_sets) + string.digits, k=random.randint(4, 16))
        )
        return f"{self.generate_word()} {code}" if random.random() < 0.2 else code

    def generate_mrz_row(self) -> str:
        random = self.random
        generators = (
            lambda: self.generate_word().upper(),
            lambda: self._generate_code().strip("-/"),
        )
        fields = [random.choice(generators)() for _ in range(random.randint(1, 3))]
        row = "".join(field + "<" * random.randint(1, 2) for field in fields)
        row += "<" * random.randint(0, 20)
        return row + self.fill_template("9" * random.choice((0, 0, 1, 2)))

    def generate_integer(self) -> str:
        return str(int(10 ** self.random.uniform(-0.2, 3.3)))

    def generate_long_number(self) -> str:
        random = self.random
        if random.random() < 0.55:
            return self.fill_template(random.choice(ACCOUNT_TEMPLATES))
        runs = (
            random.choice("0001" + string.digits) * random.choice((1, 2, 3, random.randint(4, 14)))
            for _ in range(random.randint(1, 4))
        )
        return "".join(runs)[:24]

    def _generate_sign_word(self) -> str:
        random = self.random
        draw = random.random()
        if draw < 0.04:
            return self.generate_integer()
        if draw < 0.15:
            return random.choice(self.corpus.proper_names)
        if draw < 0.2:
            return self.generate_word()
        if draw < 0.55:
            return random.choice(self.corpus.sign_nouns) + random.choice(("",) * 8 + ("s", "'s"))
        # Source 0 is WordNet's glosses, which use common vocabulary.
        excerpt = self._sample_excerpt(self.corpus.english[0], 40)
        min_length = random.randint(3, 6)
        return random.choice(
            re.findall(rf"\b[A-Za-z]{{{min_length},12}}\b", excerpt) or [self.generate_word()]
        )

    def _sample_excerpt(self, source: str, length: int) -> str:
        start = source.find(" ", self.random.randrange(len(source) - 200)) + 1
        end = source.find(" ", start + length, start + length + 12)
        if end < 0 or self.random.random() < 0.08:
            excerpt = source[start : start + length].strip()
            return excerpt + "-" if excerpt[-2:].isalpha() else excerpt
        return source[start:end]

    def _apply_typography(self, text: str) -> str:
        """Substitute typographic quotation marks, dashes and ligatures."""
        text = f" {text}".replace(' "', " \u201c").replace(" '", " \u2018")[1:]
        text = text.replace('"', "\u201d").replace("'", "\u2019")
        text = text.replace("--", self.random.choice("\u2013\u2014"))
        return text.replace("fi", "\ufb01").replace("fl", "\ufb02")

    def _generate_receipt_fields(self, field_count: int) -> str:
        random = self.random
        convert_case = random.choice((str.upper, str.upper, str.upper, str.title, str.title, str))
        generators = (
            self.generate_word,
            self.generate_price,
            self._generate_number,
            self._generate_code,
            self._generate_rare_field,
        )
        weights = (25, 35, 25, 10, 5) if field_count == 1 else (64, 11, 14, 7, 4)
        text = ""
        for generate in random.choices(generators, weights, k=field_count):
            field = convert_case(generate()) if generate == self.generate_word else generate()
            if random.random() < 0.25:
                field = random.choice(PUNCTUATION_FORMATS).format(field)
            separators = (
                " ",
                " " * random.choice((2, 2, 2, 3, 3, 4, 6, 14)),
                random.choice("/-.,:"),
                "",
            )
            text += (random.choices(separators, (84, 8, 6, 2))[0] if text else "") + field
        return text

    def generate_word(self) -> str:
        random = self.random
        if random.random() < 0.2:
            return random.choice(FORM_WORDS)
        draw = random.random()
        if draw < 0.55:
            source = random.choice(self.corpus.english)
            start = random.randrange(len(source) - 200)
            word = max(source[start : start + 40].split()[1:3], key=len, default="a").strip('".,;')
        elif draw < 0.72:
            word = random.choice(self.corpus.proper_names)
        elif draw < 0.84:
            word = random.choice(self.corpus.words)[: random.randint(3, 10)]
        else:
            word = "".join(random.choices(string.ascii_lowercase, k=random.randint(1, 4)))
        if random.random() < 0.1:
            word = word[:1] + "".join(letter for letter in word[1:] if letter not in "aeiou")
        return word

    def generate_price(self) -> str:
        random = self.random
        integer_part = int(10 ** random.uniform(-0.5, random.choice((2, 2, 3, 5))))
        cents = random.choice((0, random.randrange(10) * 10, random.randrange(100)))
        amount = f"{integer_part:,}.{cents:02}"
        if random.random() < 0.1:
            amount = amount.translate(str.maketrans(".,", ",."))
        code = self.fill_template(random.choice(("AA", "AA", "AAA", "-AA")))
        prefix = random.choice(("$", "$", "€", "€", "£", "¥", "-", "@", code, code))
        suffix = random.choice(
            ("€", "¢", "-", "*", "00", self.fill_template("A"), self.fill_template("AA"))
        )
        separator = random.choice(("", " "))
        return random.choices(
            (amount, prefix + separator + amount, amount + separator + suffix), (6, 3, 1)
        )[0]

    def _generate_number(self) -> str:
        return self.fill_template(self.random.choice(NUMBER_TEMPLATES))

    def _generate_code(self) -> str:
        random = self.random
        template = "".join(
            random.choice("999A") * random.randint(1, 4) + random.choice(("",) * 7 + ("-", "/"))
            for _ in range(random.randint(1, 4))
        )
        return self.fill_template(
            template.rstrip("-/").replace("999", random.choice(("999", "999", "000")))
        )

    def _generate_rare_field(self) -> str:
        random = self.random
        kind = random.randrange(6)
        if kind == 0:
            return random.choice(ASCII[1:] + WESTERN_SYMBOLS)
        if kind == 1:
            host = f"{self.generate_word()}.{random.choice(('com', 'org', 'net', 'co.uk', 'de'))}"
            return (random.choice(("www.", "https://", self.generate_word() + "@")) + host).lower()
        if kind == 2:
            month = random.choice((calendar.month_abbr, calendar.month_name))[random.randint(1, 12)]
            return random.choice(" -").join(
                (self.fill_template("19"), month, self.fill_template("2019"))
            )
        if kind == 3:
            return random.choice("*X") * random.randint(2, 6) + self.fill_template("9999")
        return f"{random.randint(1, 500)}{random.choice(('', ' '))}{random.choice(UNITS)}"

    def fill_template(self, template: str) -> str:
        """Replace the placeholders `9`, `1` and `A` with random characters."""
        character_sets = {"9": string.digits, "1": "000111223", "A": string.ascii_uppercase}
        filled = "".join(
            self.random.choice(character_sets.get(placeholder, placeholder))
            for placeholder in template
        )
        return filled[:-2] + "AM" if template.endswith(" AM") else filled
