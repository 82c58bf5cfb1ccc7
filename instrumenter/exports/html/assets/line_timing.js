// The Line Timing tab: the source, coloured by heat.

const CODE_LETTER_WIDTH = 7.3;
const WIDEST_CODE = 400;
const LINES_ABOVE = 6;
const MOST_NOTES = 4;

/** A file's lines, their numbers, and the length of the longest. */
const textOf = lastAnswer((file) => {
  const lines = file.text?.split("\n") ?? [];
  const longest = largest(lines, (line) => line.length);
  return { lines, numbers: lines.map((_, index) => index + 1), width: Math.min(longest, WIDEST_CODE) };
});

/** What is known about each line of a file: its figures, the functions that begin there, and its calls. */
const listingOf = lastAnswer((file, thread) => {
  const measured = profile.measuredLines("file_id", file.id, thread);
  const figures = new Map(measured.map((row) => [row.line, row]));
  const notes = new Map();
  const note = (line, make) => line && entry(notes, line, () => []).push(make);
  for (const row of profile.statistics(thread).rows) {
    const figures = () => sentence(row.fn.only_inlined && "inlined", callsAndTime(row));
    if (row.fn.file === file) note(row.fn.line, () => el("span.note", { title: row.fn.name }, figures()));
  }
  for (const edge of profile.calls("file_id", file.id, thread)) {
    const callee = profile.functions.get(edge.callee_id);
    const figures = () => `  ·  ${callsAndTime(edge)}`;
    // A library's function has no source to go to, so its link leads to its callers.
    const name = () =>
      edge.library ? link("a.name", { tab: "relations", fn: callee.id }, callee.name) : functionLink(callee);
    note(edge.line, () => el("span.note", "→ ", name(), figures()));
  }
  const most = (figure) => largest(measured, figure);
  const known = [...new Set([...figures.keys(), ...notes.keys()])].sort((a, b) => a - b);
  const { lines, numbers, width } = textOf(file);
  // A file that was edited after the build can be shorter than its line table.
  const listed = numbers.concat(known.filter((line) => line > lines.length));
  return { file, figures, notes, most, lines, width, listed };
});

function listingColumns({ file, figures, notes, most, lines, width }) {
  const { has_counts, has_times, has_waits } = profile.run;
  const tint = (colour, figure) => {
    const highest = most(figure);
    return (row, strength) => `rgb(var(--${colour}) / ${strength * Math.sqrt(share(figure(row), highest))})`;
  };
  const gutter = (title, figure, spell, colour, columnWidth = 76) => {
    const background = tint(colour, figure);
    const cell = (line) => {
      const row = figures.get(line);
      if (!row) return null;
      return el(
        figure(row) ? "div.heat" : "div.heat.dim",
        { style: `background:${background(row, 0.6)}` },
        spell(figure(row), row.error_ns),
      );
    };
    return figures.size > 0 && { title, width: columnWidth, kind: "figure", cell };
  };
  const heat = tint("heat", lineWeight);
  const code = (line) => {
    const style = figures.has(line) ? `background:${heat(figures.get(line), 0.2)}` : "";
    const remarks = (notes.get(line) ?? []).slice(0, MOST_NOTES).map((make) => make());
    return el("div.heat", { style }, highlighted(languageOf(file), lines, line - 1), remarks);
  };
  return [
    has_counts &&
      gutter(
        "Hits",
        (row) => row.hits,
        count,
        has_times ? "cool" : "heat",
        countWidth(most((row) => row.hits)),
      ),
    has_times && gutter("Total", (row) => row.total_ns, duration, "heat"),
    has_waits && gutter("Waiting", (row) => row.wait_ns, (ns) => duration(ns), "cool"),
    has_times && gutter(selfTitle(), busy, duration, "heat"),
    { title: "Line", width: 62, kind: "figure dim", cell: String },
    { title: "", width: (width + 40) * CODE_LETTER_WIDTH, grow: 1, kind: "code", cell: code },
  ];
}

function lineTimingTab() {
  const list = functionList();
  const grid = new Grid({ label: "Source", kind: ".listing", rowHeight: 20 });
  const [toolbar, footer] = [el("div.toolbar"), el("div.footer")];
  const arrive = (listing, line) => {
    const index = listing.listed.indexOf(line);
    grid.setColumns(listingColumns(listing));
    grid.setRows(
      listing.listed,
      index,
      `The text of ${listing.file.path} is not in the profile.`,
      index - LINES_ABOVE,
    );
  };
  const nowhere = el("p.empty");

  function show() {
    list.show();
    const fn = profile.functions.get(state.fn);
    const file = profile.files.get(state.file) ?? fn?.file;
    const hottest = fn && hottestLines(fn)[0];
    const toHottest = () => go({ file: hottest.file_id, line: hottest.line });
    fill(
      toolbar,
      fn && link("a.bold", toSource(fn), fn.name),
      file && el("span.dim", { title: file.path }, file.path),
      hottest && el("button.end", { onclick: toHottest }, "Hottest line"),
    );
    [grid.element.hidden, nowhere.hidden] = [!file, Boolean(file)];
    nowhere.textContent = fn
      ? `There is no debug information on where ${fn.name} is defined.`
      : "No function was measured.";
    const doubts = [
      file && whatIsMissing(file),
      ...(fn ? warningsOf(fn) : []),
    ];
    fill(
      footer,
      doubts.filter(Boolean).map((text) => el("p", text)),
    );
    if (file) arrive(listingOf(file, state.thread), state.line || fn?.line);
  }

  return {
    element: el("div.split", list.element, el("div.column", toolbar, grid.element, nowhere, footer)),
    show,
  };
}

function whatIsMissing(file) {
  if (file.text == null) {
    return "This file's text is not in the profile, which keeps that of your own measured code. If it was moved, record with --source-dir.";
  }
  if (profile.hasLines || !profile.run.has_counts) return "";
  return `This run measured functions, not lines. To measure each line: ${profile.run.lines_command}`;
}
