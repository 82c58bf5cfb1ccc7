// The Line Timing tab: the source, coloured by heat.

const CODE_LETTER_WIDTH = 7.3;
const WIDEST_CODE = 400;
const LINES_ABOVE = 6;
const MOST_NOTES = 3; // beside a line; all of the selected one's stand beneath the listing

/** A file's lines, their numbers, and the length of the longest. */
const textOf = lastAnswer((file) => {
  const lines = file.text?.split("\n") ?? [];
  const longest = largest(lines, (line) => line.length);
  return { lines, numbers: lines.map((_, index) => index + 1), width: Math.min(longest, WIDEST_CODE) };
});

/**
 * What is known about each line of a file: its figures, the functions that begin there, and its calls.
 * The selected function's lines have its figures alone, also where a template has other instances there.
 */
const listingOf = lastAnswer((file, thread, fn) => {
  const isTwin = (other) => other !== fn && other.file === fn?.file && other.line === fn?.line;
  const own = profile.measuredLines("function_id", fn?.id, thread).filter((row) => row.file_id === file.id);
  const all = profile.measuredLines("file_id", file.id, thread, (other) => !isTwin(other));
  const figures = new Map([...all, ...own].map((row) => [row.line, row]));
  const ownLines = new Set(own.map((row) => row.line));
  const notes = new Map();
  const note = (line, make) => line && entry(notes, line, () => []).push(make);
  for (const row of profile.statistics(thread).rows) {
    if (row.fn.file !== file || isTwin(row.fn)) continue;
    const words = () => sentence(`all of ${row.fn.last}`, row.fn.only_inlined && "inlined", callsAndTime(row));
    note(row.fn.line, () => el("span.note", { title: row.fn.signature }, words()));
  }
  for (const edge of profile.calls("file_id", file.id, thread)) {
    const [caller, callee] = [edge.caller_id, edge.callee_id].map((id) => profile.functions.get(id));
    if (isTwin(caller) || (caller !== fn && ownLines.has(edge.line))) continue;
    // A library's function has no source to go to, so its link leads to its callers.
    const name = () =>
      edge.library ? link("a.name", { tab: "relations", fn: callee.id }, callee.name) : functionLink(callee);
    note(edge.line, () => el("span.note", "→ ", name(), `  ·  ${callsAndTime(edge)}`));
  }
  const { lines, numbers, width } = textOf(file);
  // A file that was edited after the build can be shorter than its line table.
  const beyond = [...figures.keys()].filter((line) => line > lines.length).sort((a, b) => a - b);
  const twins = profile.statistics(thread).rows.filter((row) => isTwin(row.fn) && hasRun(row)).length;
  return { file, figures, notes, lines, width, twins, listed: numbers.concat(beyond) };
});

/** As in reports/listing.py. */
const ranUnhit = (row) => row.hits === 0 && Boolean(row.instructions || row.total_ns);

function listingColumns({ file, figures, notes, lines, width }) {
  const { has_hits, has_instructions, has_times, has_waits } = profile.run;
  const rows = [...figures.values()];
  const whole = profile.wholeOfLines(state.thread);
  const tint = (colour, row, figure, strength, highest = whole) =>
    `background:rgb(var(--${colour}) / ${strength * Math.sqrt(share(figure(row), highest))})`;
  const gutter = (title, figure, spell, colour, more) => {
    const highest = colour === "heat" ? whole : largest(rows, figure);
    const cell = (line) => {
      const row = figures.get(line);
      const style = row && colour && tint(colour, row, figure, 0.6, highest);
      return row && el(figure(row) ? "div.heat" : "div.heat.dim", { style }, spell(row));
    };
    return rows.length > 0 && { title, width: timeWidth(), kind: "figure", cell, ...more };
  };
  const counts = (title, figure, colour, rank, inDoubt = () => false) =>
    gutter(title, figure, (row) => doubted(count(figure(row)), inDoubt(row)), colour, {
      width: countWidth(largest(rows, figure)),
      rank,
    });
  const time = (title, figure, error, colour, rank) =>
    gutter(title, figure, (row) => duration(figure(row), error(row)), colour, { rank });
  const ofWhole = (row) => (lineWeight(row) ? percent(share(lineWeight(row), whole), lineError(row) / whole) : "");
  const mark = (row) => (lineMark(row) ? markBadge(lineMark(row)) : "");
  const code = (line) => {
    const style = figures.has(line) ? tint("heat", figures.get(line), lineWeight, 0.25) : "";
    const all = notes.get(line) ?? [];
    const remarks = all.slice(0, MOST_NOTES).map((make) => make());
    const more = all.length > MOST_NOTES && el("span.note", `${all.length - MOST_NOTES} more: select the line`);
    return el("div.heat", { style }, highlighted(languageOf(file), lines, line - 1), remarks, more);
  };
  return [
    has_hits && counts("Hits", (row) => row.hits, "cool", undefined, ranUnhit),
    has_instructions && counts("Instructions", (row) => row.instructions, !has_times && "heat", has_times && 2),
    has_times && time(selfTitle(), busy, lineError, "heat"),
    rows.some(lineMark) && gutter("Mark", lineMark, mark, null, { width: 0 }),
    gutter(`Of ${spellWeight(whole)}`, lineWeight, ofWhole),
    has_times && time("Total", (row) => row.total_ns, lineTotalError, "heat"),
    has_waits &&
      rows.some((row) => row.wait_ns > whole / 100) &&
      time("Off CPU", (row) => row.wait_ns, (row) => waitError(row.wait_ns), "cool", 1),
    { title: "Line", width: countWidth(lines.length), kind: "figure dim", cell: String },
    { title: "", width: (width + 40 * (MOST_NOTES + 1)) * CODE_LETTER_WIDTH, needs: 460, grow: 1, kind: "code", cell: code },
  ];
}

function lineTimingTab() {
  const list = functionList();
  let listing, shownAt;
  const placeOf = (file, line) => `${state.fn} ${file.id} ${line} ${state.thread} ${jumps}`;
  const onSelect = (line) => {
    shownAt = placeOf(listing.file, line);
    adjust({ file: listing.file.id, line });
  };
  const grid = new Grid({ label: "Source", kind: ".listing", rowHeight: 20, onSelect });
  const [toolbar, calls, footer, nowhere] = [el("div.toolbar"), el("div.footer.calls"), el("div.footer"), el("p.empty")];

  function show() {
    list.show();
    const fn = profile.functions.get(state.fn);
    const file = profile.files.get(state.file) ?? fn?.file;
    const line = state.line || fn?.line;
    const hottest = fn && hottestLines(fn)[0];
    const toHottest = () => go({ file: hottest.file_id, line: hottest.line });
    fill(
      toolbar,
      fn && Object.assign(link("a.bold", toSource(fn), fn.name), { title: fn.signature }),
      file && el("span.dim", { title: file.path }, file.path),
      hottest && el("button.end", { onclick: toHottest }, "Hottest line"),
    );
    listing = file && listingOf(file, state.thread, fn);
    grid.element.hidden = !listing?.listed.length;
    fill(nowhere, whyNoListing(fn, file)).hidden = !grid.element.hidden;
    const notes = listing?.notes.get(line) ?? [];
    fill(calls, notes.length > MOST_NOTES && notes.map((make) => make()));
    const marks = new Set([...(listing?.figures.values() ?? [])].map(lineMark).filter(Boolean));
    const doubts = new Set([
      [...(listing?.figures.values() ?? [])].some(ranUnhit) && profile.run.unhit,
      listing?.twins && `These are its figures alone. ${counted(listing.twins, "other function")} of the same source ran too.`,
      file && whatIsMissing(file),
      ...(fn ? warningsOf(fn) : []),
      ...[...marks].map((mark) => profile.run.marks[mark]),
    ]);
    fill(
      footer,
      [...doubts].filter(Boolean).map((text) => el("p", text)),
    );
    if (grid.element.hidden || shownAt === placeOf(file, line)) return;
    shownAt = placeOf(file, line);
    const index = listing.listed.indexOf(line);
    grid.setColumns(listingColumns(listing));
    grid.setRows(listing.listed, index, "", index - LINES_ABOVE);
  }

  const column = el("div.column", toolbar, grid.element, nowhere, calls, footer);
  return { element: el("div.split", list.element, column), show };
}

function whyNoListing(fn, file) {
  if (!fn) return "No function was measured.";
  const reason = file ? `The profile has no lines of ${fn.name}. ` : `There is no debug information on ${fn.name}. `;
  return [reason, link("a.link", { tab: "relations" }, "See who calls it.")];
}

function whatIsMissing(file) {
  if (file.text == null) {
    return "This file's text is not in the profile, which keeps that of your own measured code. If it was moved, record with --source-dir.";
  }
  if (profile.hasLines || !profile.run.has_counts) return "";
  return `This run measured functions, not lines. To measure each line: ${profile.run.lines_command}`;
}
