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

/** `inDoubt(row)` says whether the count is. */
const callsColumn = (inDoubt, more) =>
  countColumn("Calls", (row) => row.calls, {
    cell: (row) =>
      inDoubt(row) ? el("span", { title: profile.run.doubt }, doubted(count(row.calls), true)) : count(row.calls),
    ...more,
  });

function shareColumn(fraction, width = 122) {
  const cell = (row) => {
    const bar = el("b", { style: `width:${100 * fraction(row)}%` });
    return [el("span", percent(fraction(row))), el("i", bar)];
  };
  return { title: "", width, kind: "share", cell };
}

/** Where inlined copies were measured, their mark is a fact and no warning. */
const isFact = (mark) => mark === "i" && profile.run.follows_source;
const inlinedBadge = (text = "inlined") => el("span.note", { title: profile.run.marks.i.slice(2) }, text);
const markBadges = (fn) =>
  [...fn.marks].map((mark) =>
    isFact(mark)
      ? inlinedBadge(fn.only_inlined ? "inlined" : "also inlined")
      : el("span.mark", { title: profile.run.marks[mark] }, mark),
  );
const warningsOf = (fn) => [...fn.marks].filter((mark) => !isFact(mark)).map((mark) => profile.run.marks[mark]);
/** That of a call site's total. Only samples time a library call, or an inlined one. */
function edgeError(edge) {
  const isSampled = edge.library || profile.functions.get(edge.callee_id).only_inlined;
  return isSampled ? sampledError(edge.total_ns) : 0;
}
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
function callsAndTime(row) {
  const { has_counts, has_times } = profile.run;
  if (row.calls == null && row.total_ns == null) return "not measured";
  const error = row.fn ? row.fn.only_inlined && totalError(row) : edgeError(row);
  return sentence(
    has_counts && row.calls != null && doubted(counted(row.calls, "call"), row.inlined_calls_in_doubt),
    has_times && duration(row.total_ns, error),
  );
}

/** A link to the line that makes a call. */
function callSite(edge) {
  const file = profile.files.get(edge.file_id);
  const there = { tab: "lines", fn: edge.caller_id, file: edge.file_id, line: edge.line ?? 0 };
  return file && link("a.link", there, place(file, edge.line));
}

/** Why there are no callers and no tree, if there are none. */
function whyNoTree() {
  if (!profile.run.has_times)
    return "This run only counted calls (--clock none). Another clock also records their stacks.";
  return profile.nodes.parent.length ? null : "No call was measured in this run.";
}
