// A part of the run: a phase, a range of time, or one slow call. It becomes a Profile of its own.

const SLICE_FIGURES = [
  "calls",
  "inlined_calls",
  "timed_calls",
  "inlined_calls_in_doubt",
  "self_ns",
  "total_ns",
  "wait_ns",
  "ready_ns",
  "idle_ns",
  "library_ns",
  "overhead_ns",
  "instructions",
  "variance_us2",
];

/** The opposite of `rowsOf`, for a table with the columns of `like`. */
const tableOf = (rows, like) =>
  Object.fromEntries(Object.keys(like).map((name) => [name, rows.map((row) => row[name] ?? null)]));

const onlyPhase = (id) => `phase:${id}`;
const onlyRange = (start, end) => `range:${Math.round(start)}:${Math.round(end)}`;
const onlyCall = (call) => `call:${call.thread}:${call.function_id}:${call.start_ns}`;

/** The slow call that `only` names, if it names one. */
const callOf = (whole, only) => only.startsWith("call") && rowsOf(whole.slowest).find((row) => onlyCall(row) === only);

/** The samples that were kept of a slow call. */
function partsOf({ call_parts: parts }, { thread, function_id, start_ns }) {
  const isOfCall = (at) => parts.start_ns[at] === start_ns && parts.function_id[at] === function_id;
  return rowsOf(parts, (at) => isOfCall(at) && parts.thread[at] === thread);
}

/** As in period.py. */
function slicesWithin(slices, start, end) {
  const touched = slices.filter((each) => each.start_ns < end && start < each.end_ns);
  const whole = touched.filter((each) => start <= each.start_ns && each.end_ns <= end);
  const asked =
    Math.min(
      end,
      largest(touched, (each) => each.end_ns),
    ) - start;
  const lengths = new Map(whole.map((each) => [each.start_ns, each.end_ns - each.start_ns]));
  return whole.length && sum([...lengths.values()], (ns) => ns) >= asked / 4 ? whole : touched;
}

/** The profile that `only` names, with its `period`: a title, and the ranges of time. Or else the whole one. */
function narrowed(whole, only) {
  const [kind, ...words] = only.split(":");
  const [first, second] = words.map(Number);
  const slices = rowsOf(whole.slices);
  const between = (start, end) => `from ${instant(start, 1e6, 1e9)} to ${instant(end, 1e6, 1e9)}`;
  const ofRange = (start, end) => {
    const chosen = slicesWithin(slices, start, end);
    if (!chosen.length) return whole;
    const range = [chosen[0].start_ns, largest(chosen, (each) => each.end_ns)];
    return whole.part(sliceTables(whole, chosen), {
      title: `the time ${between(...range)}`,
      ranges: [range],
    });
  };
  if (kind === "range") return ofRange(first, second);
  if (kind === "phase" && whole.phaseNames.has(first)) {
    const chosen = slices.filter((each) => each.mark_id === first || each.phase_id === first);
    const ranges = rowsOf(whole.phases)
      .filter((each) => each.name_id === first)
      .map((each) => [each.start_ns, each.end_ns]);
    return whole.part(sliceTables(whole, chosen), { title: `phase ${whole.phaseNames.get(first)}`, ranges });
  }
  const call = callOf(whole, only);
  if (!call) return whole;
  const range = [call.start_ns, call.end_ns];
  const parts = partsOf(whole, call);
  if (!parts.length) return ofRange(...range);
  const title = `the call of ${whole.functions.get(second).name} ${between(...range)}, by its samples`;
  return whole.part(callTables(whole, call, parts), { title, ranges: [range], thread: call.thread });
}

function sliceTables(whole, slices) {
  const ids = new Set(slices.map((each) => each.id));
  const chosen = (table) => rowsOf(table, (index) => ids.has(table.slice[index]));
  const figures = chosen(whole.slice_figures);
  const edges = chosen(whole.slice_edges);
  return {
    figures,
    nodes: chosen(whole.slice_nodes),
    edges: edges.filter((row) => !row.is_library),
    library_edges: edges.filter((row) => row.is_library),
    lines: chosen(whole.slice_lines),
  };
}

/** Samples count nothing, and know a caller but not its line. */
function callTables(whole, { thread, function_id, duration_ns }, parts) {
  const tables = {
    figures: [],
    nodes: [],
    edges: [],
    library_edges: [],
    lines: [],
    run: { has_counts: false, has_path_counts: false, has_hits: false, has_instructions: false },
  };
  const none = Object.fromEntries(SLICE_FIGURES.map((name) => [name, 0]));
  const { parent, function_id: functionOf } = whole.nodes;
  for (const part of parts) {
    const { node, caller_id, callee_id, file_id, line, time_ns } = part;
    const figures = {
      self_ns: time_ns,
      wait_ns: part.kind ? time_ns : 0,
      idle_ns: part.kind === "idle" ? time_ns : 0,
      ready_ns: part.kind === "cpu" && whole.run.clock === "auto" ? time_ns : 0,
    };
    const variance_us2 = part.kind
      ? 0
      : (whole.run.sample_period_ns * time_ns * (1 - time_ns / duration_ns)) / 1e6;
    const add = (id, amounts) => tables.figures.push({ ...none, thread, function_id: id, ...amounts });
    const stack = [];
    for (let above = node; above >= 0; above = parent[above]) stack.push(functionOf[above]);
    // A part that stands for rare paths lies somewhere beneath its node.
    const innermost = caller_id && !stack.includes(caller_id) ? caller_id : (stack[0] ?? function_id);
    add(innermost, { ...figures, variance_us2 });
    for (const id of new Set([function_id, innermost, ...stack])) add(id, { total_ns: time_ns });
    for (const [at, id] of stack.slice(0, -1).entries())
      if (stack.lastIndexOf(id) === at)
        tables.edges.push({ thread, caller_id: stack[at + 1], callee_id: id, total_ns: time_ns });
    tables.nodes.push({ node, ...figures });
    const place = { thread, file_id, line, total_ns: time_ns };
    if (line) tables.lines.push({ ...place, ...figures, function_id: caller_id, variance_us2 });
    if (callee_id && !stack.includes(callee_id))
      tables.library_edges.push({ ...place, caller_id, callee_id });
  }
  return tables;
}

/** The tables of a Profile, from the rows of a part of the run. */
function partData(whole, { figures, nodes, edges, library_edges, lines, run }) {
  const withError = (row) => ({
    ...row,
    error_ns: Math.ceil(1000 * Math.sqrt(Math.max(0, row.variance_us2))),
  });
  const isMeasured = (row) => whole.functions.get(row.function_id).measured && !whole.functions.get(row.function_id).unprobed;
  const summed = (rows, like, names) => {
    const withAllThreads = rows.filter(isMeasured).flatMap((row) => [row, { ...row, thread: 0 }]);
    const key = (row) => `${row.thread} ${row.function_id} ${row.file_id} ${row.line}`;
    const table = tableOf(merged(withAllThreads, key, names).map(withError), like);
    // What the whole run has not measured, a part of it has not either.
    for (const [name, column] of Object.entries(table)) {
      const isCount = /calls|hits|instructions/.test(name) && run?.has_counts === false;
      if (isCount || like[name].every((value, index) => value == null || like.thread[index])) column.fill(null);
    }
    return table;
  };
  return {
    figures: summed(figures, whole.figures, SLICE_FIGURES),
    nodes: partTree(whole.nodes, nodes),
    edges: tableOf(edges, whole.edges),
    library_edges: tableOf(library_edges, whole.library_edges),
    lines: summed(lines, whole.lines, [...LINE_FIGURES, "variance_us2"]),
    buckets: tableOf([], whole.buckets),
    run: { ...whole.run, ...run },
  };
}

/** Only the nodes that have figures, and those above them. */
function partTree(tree, rows) {
  const sums = new Map(
    merged(rows, (row) => row.node, ["calls", "self_ns", "wait_ns", "idle_ns", "ready_ns"]).map((row) => [row.node, row]),
  );
  const used = new Set();
  for (const first of sums.keys())
    for (let node = first; node >= 0 && !used.has(node); node = tree.parent[node]) used.add(node);
  const kept = rowsOf(tree, (index) => used.has(index));
  const order = [...used].sort((a, b) => a - b);
  const places = new Map(order.map((node, place) => [node, place]));
  const empty = { calls: null, self_ns: 0, wait_ns: 0, idle_ns: 0, ready_ns: 0 };
  return tableOf(
    kept.map((row, place) => ({
      ...row,
      ...empty,
      ...sums.get(order[place]),
      parent: places.get(row.parent) ?? -1,
    })),
    tree,
  );
}
