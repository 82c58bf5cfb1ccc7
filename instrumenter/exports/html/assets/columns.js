// Columns and lists that several tabs share.

const timeWidth = () => cellWidth("<888 ms");

const timeColumn = (title, figure, more) => ({
  title,
  width: timeWidth(),
  kind: "figure",
  cell: (row) => duration(figure(row), more?.error?.(row)),
  figure,
  ...more,
});

/** Wide enough for every count up to `most`. */
const countWidth = (most) => cellWidth(`~${count(most).replace(/\d/g, "8")}`);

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

/** Its title names the whole. A row whose part is null has no share. */
function shareColumn(whole, part, error = () => 0, spell = duration) {
  const cell = (row) => {
    if (part(row) == null) return null;
    const fraction = share(part(row), whole);
    const bar = el("b", { style: `width:${100 * fraction}%` });
    return [el("span", percent(fraction, error(row) / Math.max(whole, 1))), el("i", bar)];
  };
  const title = `Of ${spell(whole)}`;
  return { title, width: cellWidth("100.0%") + 40, kind: "share", cell };
}

/** Where inlined copies were measured, their mark is a fact and no warning. */
const isFact = (mark) => mark === "i" && profile.run.follows_source;
const inlinedBadge = (text = "inlined") => el("span.note", { title: profile.run.marks.i.slice(2) }, text);
const markBadge = (mark) => el("span.mark", { title: profile.run.marks[mark] }, mark);

function marksOf(fn) {
  const row = profile.row(fn.id, state.thread);
  return [...(row ? probeMark(row, row.calls, profile.run.call_cost_ns) : ""), ...fn.marks];
}
const markBadges = (fn) =>
  marksOf(fn).map((mark) => (isFact(mark) ? inlinedBadge(fn.only_inlined ? "inlined" : "also inlined") : markBadge(mark)));
const warningsOf = (fn) => marksOf(fn).filter((mark) => !isFact(mark)).map((mark) => profile.run.marks[mark]);
/** That of a call site's total. Only samples time a library call. */
const edgeError = (edge) =>
  edge.library
    ? sampledError(edge.total_ns)
    : totalError(profile.row(edge.callee_id, state.thread), edge.total_ns, profile.run.has_counts ? edge.calls : null);
const whereIs = (fn) => place(fn.file, fn.line) || (fn.module ?? "");

const functionColumn = {
  title: "Function",
  width: 290,
  grow: 3,
  kind: "named",
  cell: ({ fn }) => [functionLink(fn), ...markBadges(fn)],
};
/** A narrow column cuts the file's name, and keeps the line's number. */
function sourceCell({ fn }) {
  const [, file, line] = whereIs(fn).match(/^(.*?)(:\d+)?$/s);
  return el("span.name", { title: whereIs(fn) }, el("span.scope", file), el("span", line ?? ""));
}
const sourceColumn = { title: "Source", width: 130, rank: 2, grow: 1, kind: "named dim", cell: sourceCell };

const selfTitle = () => (profile.run.has_waits ? "CPU" : "Self");
const weightTitle = () => (profile.run.has_times ? selfTitle() : profile.run.has_instructions ? "Instructions" : "Calls");
const indexOfSelected = (rows) => rows.findIndex((row) => row.fn.id === state.fn);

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
    profile.run.has_times
      ? timeColumn(weightTitle(), weight, { error: selfError })
      : countColumn(weightTitle(), weight, { width: countWidth(profile.statistics(0).whole) }),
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
  const error = row.fn ? totalError(row) : edgeError(row);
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
