"""Small tokenizers from the `sentencepiece` and `tokenizers` libraries.

Only `sentencepiece` can train a model, so the others are constructed from `CORPUS`.
"""

import io
import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

CORPUS = [
    "Unbelievable café prices, unbelievably high!",
    "the cat sat on the mat and believed it",
    "the naïve cat paid 5€ for the café table.",
    "is it believable that the hat is on the cat?",
    "東京 京都 and the unable cats",
]
CHARACTERS = sorted(set("".join(CORPUS)) - {" "})


class TrainedTokenizer(NamedTuple):
    """A tokenizer whose `pieces` are in id order, without a blank."""

    pieces: list[str]
    encode: Callable[[str], list[int]]
    decode: Callable[[list[int]], str]


def compile_tokenizer(model, pre_tokenizer, decoder):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizer, decoder
    compiled = tokenizer.compile()
    pieces = list(map(compiled.id_to_token, range(compiled.get_vocab_size())))
    return TrainedTokenizer(pieces, lambda text: compiled.encode(text).ids, compiled.decode)


def index_pieces(pieces):
    return {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}


def train_wordpiece():
    """Build a WordPiece tokenizer from SentencePiece's pieces, in WordPiece's notation."""
    learned = get_tokenizer("sentencepiece").pieces[3:]
    pieces = ["[UNK]", "[CLS]", "[SEP]", "[unused0]", *CHARACTERS]
    pieces += [piece[1:] if piece[0] == "▁" else "##" + piece for piece in learned if piece != "▁"]
    model = models.WordPiece(index_pieces(pieces))
    return compile_tokenizer(model, pre_tokenizers.BertPreTokenizer(), decoders.WordPiece())


def train_bpe(symbols, pre_tokenizer, decoder, max_length, **options):
    """Merge the first `max_length` symbols of each word in the corpus, from left to right."""
    model = models.BPE(index_pieces(symbols), [], **options)
    _, encode, _ = compile_tokenizer(model, pre_tokenizer, decoder)
    merges = {}
    for word in " ".join(CORPUS).split():
        parts = [symbols[index] for index in encode(" " + word)[:max_length]]
        merges |= {("".join(parts[:end]), parts[end]): None for end in range(1, len(parts))}
    model = models.BPE(index_pieces([*symbols, *map("".join, merges)]), list(merges), **options)
    return compile_tokenizer(model, pre_tokenizer, decoder)


def train_byte_level(max_length):
    codes = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x144)]
    symbols, words = ["<|endoftext|>", *map(chr, codes)], pre_tokenizers.Split(Regex(r" ?\S+"))
    return train_bpe(symbols, words, decoders.ByteLevel(), max_length, byte_level=True)


def train_end_of_word():
    symbols = [*CHARACTERS, *(character + "</w>" for character in CHARACTERS)]
    words, decoder = pre_tokenizers.WhitespaceSplit(), decoders.BPEDecoder()
    return train_bpe(symbols, words, decoder, 4, end_of_word_suffix="</w>")


def train_subword_nmt():
    """Convert the `</w>` tokenizer to subword-nmt's `@@` notation and decoding pattern."""
    pieces, encode, _ = train_end_of_word()
    pieces = [p.removesuffix("</w>") if p.endswith("</w>") else p + "@@" for p in pieces]

    def decode(ids):
        return re.sub(r"(@@ )|(@@ ?$)", "", " ".join(pieces[index] for index in ids))

    return TrainedTokenizer(pieces, encode, decode)


def train_sentencepiece(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=model, minloglevel=2, **options
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = processor.id_to_piece(list(range(len(processor))))
    return TrainedTokenizer(pieces, processor.encode, processor.decode)


TRAINERS = {
    "wordpiece": train_wordpiece,
    "byte_level": lambda: train_byte_level(5),
    "bytes": lambda: train_byte_level(1),
    "end_of_word": train_end_of_word,
    "subword_nmt": train_subword_nmt,
    "sentencepiece": lambda: train_sentencepiece(model_type="bpe", vocab_size=70),
    "sentencepiece_characters": lambda: train_sentencepiece(model_type="char", vocab_size=70),
    "sentencepiece_bytes": lambda: train_sentencepiece(
        model_type="bpe", vocab_size=330, byte_fallback=True
    ),
}


@cache
def get_tokenizer(name):
    return TRAINERS[name]()
