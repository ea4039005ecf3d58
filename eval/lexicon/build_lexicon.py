"""Print the word list that personal-data masking uses to tell common words from proper nouns.

Usage: build_lexicon.py o200k_base.tiktoken > src/privacy/personal_data/lexicon.txt

The input is the vocabulary of OpenAI's o200k_base tokenizer (MIT licence), which the `tiktoken-rs` crate has
under `assets/`. A token's rank orders it by frequency in multilingual text.
"""

import base64
import math
import sys
from pathlib import Path

# A word is only a proper noun if its lower-case rank is at least this many times its capitalised rank.
PROPER_NOUN_RANK_RATIO = 4


def read_word_ranks(path: Path) -> dict[str, int]:
    """Return the rank of each token that is a space followed by letters."""
    ranks = {}
    for line in path.read_text().splitlines():
        encoded, rank = line.split()
        token = base64.b64decode(encoded).decode(errors="replace")
        if token.startswith(" ") and token[1:].isalpha():
            ranks[token[1:]] = int(rank)
    return ranks


def is_usual_spelling(word: str, ranks: dict[str, int]) -> bool:
    """Return whether `word` is frequent in its letter case, compared with the other case."""
    if word.islower():
        return ranks[word] < PROPER_NOUN_RANK_RATIO * ranks.get(word.capitalize(), math.inf)
    return word.istitle() and ranks[word] < ranks.get(word.lower(), math.inf)


def main() -> None:
    ranks = read_word_ranks(Path(sys.argv[1]))
    print("\n".join(sorted(word for word in ranks if is_usual_spelling(word, ranks))))


if __name__ == "__main__":
    main()
