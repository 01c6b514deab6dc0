"""MkDocs, VitePress, Docusaurus and MyST."""

import pytest

PLAIN = """\
# Kettle
Fill it *first*, and **then** press `on`.

1. Unplug it.
2. Wait:
   - ten minutes
   - or more

   ```sh
   descale   --now
   ```

> Keep it dry.

| part | price |
| --- | --- |
| lid | $4 or $5 |

$$
a_1 < b \\{x\\}

+ c
$$

So $x_{[1]}$ and \\(y\\) hold for List<T>, a < b, and ssh <host>.[^1]

[^1]: Mostly."""

PAGES = {
    "anchors": (
        "# A { #a }\n\n## B {#b .wide}\n\n## C \\{#c}\n\n## D {/* #d */}",
        "# A\n\n## B\n\n## C\n\n## D",
    ),
    "chinese anchor": ("## 安装{#安装}\n\n正文。", "## 安装\n\n正文。"),
    "other attributes": (
        '# A { id="a" }\n\n## B {.wide}\n\n## /c/{id}',
        "# A\n\n## B\n\n## /c/{id}",
    ),
    "underlined": ("Care\n----\nRinse.", "## Care\nRinse."),
    "links": (
        "See [the *guide*](a.md){ .button }, [b][r] and <https://k.example>.\n\n[r]: b.md",
        "See the *guide*, b and https://k.example.",
    ),
    "autorefs": (
        "Use [`Pump`][pumps.Pump], not a[i][j] [1][2].",
        "Use `Pump`, not a[i][j] [1][2].",
    ),
    "pictures": ('![A pump](p.png)\n\n<img src="p.png">\n\nPress ![Save](s.png).', "Press Save."),
    "comments": (
        "A <!-- x --> b.\n\n<!--\nold\n\n```\nc\n```\n-->\n\nD `<!-- e -->`.",
        "A  b.\n\nD `<!-- e -->`.",
    ),
    "unclosed comment": ("A.\n\n<!-- b\n\nC.", "A.\n\n<!-- b\n\nC."),
    "entities": ("a &lt; b\\_c, `&lt;`", "a < b_c, `&lt;`"),
    "inline html": (
        "10<sup>6</sup> <abbr title='x'>UI</abbr><br><code>a</code> <s>old</s>",
        "10^6 UI\n`a`",
    ),
    "indented code": ("Run:\n\n    a   = 1\n\n      b", "Run:\n\n```\na   = 1\n\n  b\n```"),
    "pipe in code": (
        "a | b\n--|--\n`x | y` | :material-check:",
        "| a | b |\n| --- | --- |\n| `x \\| y` | ✓ |",
    ),
    "html table": (
        "<table>\n<tr><th>a</th><th>b</th></tr>\n\n<tr><td>1</td><td>2</td></tr>\n</table>",
        "| a | b |\n| --- | --- |\n| 1 | 2 |",
    ),
    "details": (
        "<details>\n<summary>Old models</summary>\n\nThey stop.\n\n</details>",
        "Old models:\n\nThey stop.",
    ),
    "alert": ("> [!WARNING]\n> It is hot.", "Warning:\n\nIt is hot."),
    "admonition": (
        '!!! danger "Hot"\n\n    Wait.\n\n    ```py\n    if a:\n        b\n    ```\nNext.',
        "Danger (Hot):\n\nWait.\n\n```py\nif a:\n    b\n```\n\nNext.",
    ),
    "folded in a list": (
        "1. Open it.\n\n    ???+ tip\n        Gently.\n\n2. Shut it.",
        "1. Open it.\n\n   Tip:\n\n   Gently.\n\n2. Shut it.",
    ),
    "mkdocs tabs": (
        '=== "Linux"\n\n    It is 64.\n\n=== "Windows"\n    It is 16.',
        "Linux:\n\nIt is 64.\n\nWindows:\n\nIt is 16.",
    ),
    "mkdocs blocks": (
        "//// tab | Linux\n/// note\n    open: true\n\nIt is 64.\n///\n////\n\n/// tab | None\n///",
        "Linux:\n\nNote:\n\nIt is 64.",
    ),
    "mkdocs marks": (
        "[TOC]\n\n:material-cog: Press ++ctrl+c++ :tada: at 10:30:15.\n\n*[UI]: x",
        "Press Ctrl+C 🎉 at 10:30:15.",
    ),
    "definitions": (
        "`rate`\n\n:   In litres.\n\n    At most 9.",
        "`rate`:\n\nIn litres.\n\nAt most 9.",
    ),
    "fence title": (
        '``` { .py title="a.py" hl_lines="1" }\nx\n```\n\n```hl_lines="1"\ny\n```',
        "a.py:\n\n```py\nx\n```\n\n```\ny\n```",
    ),
    "terminal": (
        '<div class="termy">\n\n```console\n$ <b>ls</b> &gt; a\n```\n\n</div>',
        "```console\n$ ls > a\n```",
    ),
    "container": (
        "::: tip 注意\n先断电。\n:::\n\n:::warning\nHot.\n:::",
        "注意:\n\n先断电。\n\nWarning:\n\nHot.",
    ),
    "code group": (
        "::: code-group\n```sh [npm]\nnpm i\n```\n```js{1} [a.js]\nb // [!code focus]\n```\n:::",
        "npm:\n\n```sh\nnpm i\n```\n\na.js:\n\n```js\nb\n```",
    ),
    "page script": (
        "<script setup>\nconst a = '<b>'\n\nlet c\n</script>\n\n# A <Badge text=\"3.5+\" />\n\n"
        "<style>\np {}\n</style>",
        "# A (3.5+)",
    ),
    "variants": (
        '<div class="rest-api">\n\n## Start\n\nCall it.\n\n```\ngo\n```\n\n</div>\n'
        '<div class="linux-only">\n\n```\nls\n```\n</div>\n\n'
        'Use <span class="rest-api">GET</span>.',
        "## Start (Rest API)\n\n(Rest API) Call it.\n\n```\ngo\n```\n\nLinux:\n\n```\nls\n```\n\n"
        "Use (Rest API: GET).",
    ),
    "live demo": (
        'A.\n\n<div class="demo">\n  <button @click="n++">{{ n }}</button>\n</div>',
        "A.",
    ),
    "tags in code": (
        "<div>\n\n```html\n</div>\n::: tip\n```\n\n</div>",
        "```html\n</div>\n::: tip\n```",
    ),
    "docusaurus note": (":::info[Read *this*]{#a}\n\nText.\n\n:::", "Read *this*:\n\nText."),
    "docusaurus tabs": (
        "import Tabs from '@theme/Tabs';\nimport {\n  A,\n} from './a';\n\n"
        '<Tabs values={[{a: 1}]}>\n    <TabItem value="l" label="Linux" default>\n'
        '        It is 64.\n    </TabItem>\n    <TabItem value="mac">\n\n```sh\n'
        "# highlight-next-line\n  ls\n```\n\n    </TabItem>\n</Tabs>",
        "Linux:\n\nIt is 64.\n\nmac:\n\n```sh\n  ls\n```",
    ),
    "prose on imports": ("import duties are paid from the till.\n\nexport default rates apply.",)
    * 2,
    "myst": (
        "(care)=\n# Care of it\n\n% hidden\n\n```{note}\n:class: x\n"
        "See {ref}`care` and {py:func}`~a.b`.\n```\n\n:::{code-block} py\n---\ncaption: Start\n"
        "---\na  = 1\n:::\n\n```{toctree}\nb\n```",
        "# Care of it\n\nNote:\n\nSee Care of it and `b()`.\n\nStart:\n\n```py\na  = 1\n```",
    ),
    "myst tabs": ("::::{tab-set}\n:::{tab-item} Linux\n64\n:::\n::::", "Linux:\n\n64"),
    "myst table": (
        "```{list-table}\n* - a\n  - b\n* - 1\n  - 2\n```",
        "| a | b |\n| --- | --- |\n| 1 | 2 |",
    ),
    "myst rst": ("```{eval-rst}\n.. note:: Use ``a``.\n```", "Note:\n\nUse `a`."),
    "r chunk": ("```{r, echo=FALSE}\nx <- 1\n```", "```r\nx <- 1\n```"),
}


def test_plain_markdown_stays_as_it_is(shown):
    assert shown("a.md", PLAIN) == PLAIN


@pytest.mark.parametrize("name", PAGES)
def test_a_page_reads_as_its_site_shows_it(shown, name):
    source, wanted = PAGES[name]
    assert shown("a.md", source) == wanted
    assert shown("b.md", source.replace("\n", "\r\n")) == wanted


def test_mdx(shown):
    source = (
        "export const Mark = ({children}) => (\n\n  <b>{children}</b>\n);\n\n{/* a\n\nb */}\n\n"
        "    Fill <Mark style={{a: 1 > 0}}>it</Mark>{' '}up.\n\n"
        '<Admonition type="warning" title="Hot">\n  <p>Wait.</p>\n</Admonition>\n\n'
        '<CodeBlock language="js">\n{`if (a) {\n  b(\\`c\\`)\n}`}\n</CodeBlock>\n\n<DocCardList />'
    )
    wanted = "Fill it up.\n\nWarning (Hot):\n\nWait.\n\n```js\nif (a) {\n  b(`c`)\n}\n```"
    assert shown("a.mdx", source) == wanted


@pytest.mark.parametrize(
    "front",
    [
        '+++\n# order\ntitle = "Lamp: care"\n+++',
        "---\n# order\ntitle: >\n  Lamp:\n  care\n---",
        "---\ntitle: Lamp: care\n---",
    ],
)
def test_front_matter_gives_only_the_title(site, front):
    (page,), _ = site({"a.md": f"{front}\n\nPlug it in."})
    assert (page.text, page.meta.extra["title"]) == ("Plug it in.", "Lamp: care")


def test_docstrings_that_the_build_adds_are_counted(site):
    (page,), notes = site({"a.md": "# API\n\n::: pumps.Pump\n    options:\n      a: 1\n\nMore."})
    assert page.text == "# API\n\nMore."
    assert "left out: 1." in notes and "pumps.Pump" in notes
