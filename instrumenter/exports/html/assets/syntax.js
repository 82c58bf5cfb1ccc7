// Colours source text, one line at a time, so that a file's size costs nothing.

const COMMENT_LOOKBACK = 300;
const keywords = (words) => new Set(words.split(/\s+/));

const C_LIKE = {
  tokens: /(\/\/.*|\/\*.*?(?:\*\/|$))|("(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'|\b\d[\w.]*)|(#\s*\w+|\w+)/g,
  opens: "/*",
  closes: "*/",
  isKeyword: (word) => word[0] === "#" || C_LIKE.keywords.has(word),
  keywords:
    keywords(`as auto bool break case catch char class const constexpr continue default delete do double
    else enum extern false float fn for goto if impl inline int let long loop match mod mut namespace new
    noexcept nullptr operator override private protected pub public return short signed sizeof static struct
    switch template this throw trait true try typedef typename union unsafe unsigned use using virtual void
    volatile while`),
};

const PASCAL = {
  tokens: /(\/\/.*|\{.*?(?:\}|$)|\(\*.*?\*\))|('[^']*'|\$[\da-f]+|\b\d+(?:\.\d+)?)|(\w+)/gi,
  opens: "{",
  closes: "}",
  isKeyword: (word) => PASCAL.keywords.has(word.toLowerCase()),
  keywords: keywords(`and array begin case class const constructor destructor div do downto else end except
    finally for function if implementation in inherited interface mod nil not of or procedure program raise
    record repeat then to try type unit until uses var while with xor`),
};

const languageOf = (file) => (/\.(pas|pp|dpr|lpr|inc)$/i.test(file.name) ? PASCAL : C_LIKE);

/** Whether a line begins inside a comment, by the nearest line above that opens or closes one. */
function beginsInComment(language, lines, index) {
  for (let above = index - 1; above >= Math.max(0, index - COMMENT_LOOKBACK); above--) {
    const line = lines[above];
    if (!line.includes(language.opens) && !line.includes(language.closes)) continue;
    const comment = [...line.matchAll(language.tokens)].at(-1)?.[1] ?? "";
    return comment.startsWith(language.opens) && !comment.endsWith(language.closes);
  }
  return false;
}

function highlighted(language, lines, index) {
  let text = lines[index];
  if (!text) return [];
  const parts = [];
  if (beginsInComment(language, lines, index)) {
    const end = text.includes(language.closes)
      ? text.indexOf(language.closes) + language.closes.length
      : text.length;
    parts.push(el("span.comment", text.slice(0, end)));
    text = text.slice(end);
  }
  let done = 0;
  for (const match of text.matchAll(language.tokens)) {
    const kind = match[1] ? "comment" : match[2] ? "literal" : language.isKeyword(match[3]) && "keyword";
    if (!kind) continue;
    parts.push(text.slice(done, match.index), el(`span.${kind}`, match[0]));
    done = match.index + match[0].length;
  }
  return [...parts, text.slice(done)];
}
