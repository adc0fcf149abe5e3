import sys

from docs.generator.pages import ROOT, BlockError, find_pages, refreshed, written_words


def main() -> None:
    total = 0
    for page in find_pages():
        name, before = page.relative_to(ROOT), page.read_text(encoding="utf-8")
        try:
            after = refreshed(before)
        except BlockError as error:
            sys.exit(f"{name}: {error}")
        if after != before:
            page.write_text(after, encoding="utf-8")
        words = written_words(after)
        total += words
        print(f"{words:7,}  {name}{'  (written again)' if after != before else ''}")
    print(f"{total:7,}  written words, outside generated blocks and code fences")


if __name__ == "__main__":
    main()
