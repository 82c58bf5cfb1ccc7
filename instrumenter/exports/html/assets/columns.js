// Columns and lists that several tabs share.

const timeColumn = (title, figure, more) => ({
  title,
  width: 76,
  kind: "figure",
  cell: (row) => duration(figure(row), more?.error?.(row)),
  figure,
  ...more,
});

/** Wide enough for every count up to `most`. */
const countWidth = (most) => 18 + 8 * Math.max(7, count(most).length);

const countColumn = (title, figure, more) => ({
  title,
  width: countWidth(profile.mostCalls),
  kind: "figure",
  cell: (row) => count(figure(row)),
  figure,
  ...more,
});

function shareColumn(fraction, width = 122) {
  const cell = (row) => {
    const bar = el("b", { style: `width:${100 * fraction(row)}%` });
    return [el("span", percent(fraction(row))), el("i", bar)];
  };
  return { title: "", width, kind: "share", cell };
}

const markBadges = (fn) =>
  [...fn.marks].map((mark) => el("span.mark", { title: profile.run.marks[mark] }, mark));
const whereIs = (fn) => place(fn.file, fn.line) || (fn.module ?? "");

const functionColumn = {
  title: "Function",
  width: 220,
  grow: 3,
  kind: "named",
  cell: ({ fn }) => [functionLink(fn), ...markBadges(fn)],
};
const sourceColumn = { title: "Source", width: 150, grow: 1, kind: "dim", cell: ({ fn }) => whereIs(fn) };

const selfTitle = () => (profile.run.has_waits ? "CPU" : "Self");
const noMatch = () => `Nothing matches “${state.search}”.`;
const indexOfSelected = (rows) => rows.findIndex((row) => row.fn.id === state.fn);

const matchingRows = lastAnswer((thread, search) => {
  const found = profile.matching(search);
  return profile.statistics(thread).rows.filter((row) => found.has(row.fn.id));
});

/** The ranked functions, beside a tab that shows one of them. */
function functionList() {
  const grid = new Grid({
    label: "Functions",
    kind: ".sidebar",
    onSelect: (row) => adjust({ fn: row.fn.id }),
    onOpen: (row) => go(toSource(row.fn)),
  });
  const name = ({ fn }) => el("span.name", { title: fn.signature }, nameParts(fn));
  grid.setColumns([
    { title: "Function", width: 80, grow: 1, kind: "named", cell: name },
    (profile.run.has_times ? timeColumn : countColumn)(
      profile.run.has_times ? selfTitle() : "Calls",
      profile.weight,
      { error: selfError },
    ),
  ]);
  const show = () => {
    const rows = matchingRows(state.thread, state.search);
    grid.setRows(rows, indexOfSelected(rows), state.search && noMatch());
  };
  return { element: grid.element, show };
}

/** The calls and total time of a function or a call site, in words. */
function callsAndTime({ calls, total_ns }) {
  const hasCounts = profile.run.has_counts;
  if (calls == null && total_ns == null) return "not measured";
  return sentence(hasCounts && calls != null && counted(calls, "call"), profile.run.has_times && duration(total_ns));
}

/** Why there are no callers and no tree, if there are none. */
function whyNoTree() {
  if (!profile.run.has_times)
    return "This run only counted calls (--clock none). Another clock also records their stacks.";
  return profile.nodes.parent.length ? null : "No call was measured in this run.";
}
