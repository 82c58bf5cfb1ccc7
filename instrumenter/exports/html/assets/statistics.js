// The Statistics tab: every measured function.

function statisticsColumns(thread) {
  const { has_counts, has_instructions, has_times, has_waits } = profile.run;
  const { rows, whole } = profile.statistics(thread);
  const ranks = { wait: 1, max: 4, ready: 5, idle: 6, p50: 7 };
  const time = (title, sort, hint, figure, error) =>
    rows.some((row) => figure(row) != null) && timeColumn(title, figure, { sort, hint, error, rank: ranks[sort] });
  // A moment off the CPU is not worth a column. The selected function's figures still have it.
  const offCpu = (title, sort, hint, figure) =>
    rows.some((row) => figure(row) > whole / 100) && time(title, sort, hint, figure, (row) => waitError(figure(row)));
  const median = time("Median", "p50", "Of the single calls that were timed", (row) => row.p50_ns);
  const longest = time("Max", "max", "The longest single call. ≥ where not all were timed", (row) => row.max_ns);
  const calls = callsColumn((row) => row.inlined_calls_in_doubt, { sort: "calls" });
  const instructions = countColumn("Instructions", (row) => row.instructions, {
    sort: "instructions",
    hint: "Executed in its own code, and not in libraries",
    width: countWidth(largest(rows, (row) => row.instructions)),
    rank: has_times ? 3 : 0,
  });
  const ownHint = has_waits
    ? "Time on the CPU in the function itself"
    : "Time in the function, and in callees that are not hooked";
  const own = timeColumn(selfTitle(), busy, { sort: "self", hint: ownHint, error: selfError });
  const main = has_times ? own : has_instructions ? instructions : calls;
  return [
    { ...functionColumn, sort: "name", text: ({ fn }) => fn.name.toLowerCase() },
    main,
    shareColumn(whole, weight, has_times ? selfError : undefined, spellWeight),
    offCpu("Waiting", "wait", "Asleep in the function itself, other than for want of work", waiting),
    offCpu("Ready", "ready", "Ready to run, with no processor free", (row) => row.ready_ns),
    offCpu("Idle", "idle", "Waiting for work: a condition, a message, a thread's end", (row) => row.idle_ns),
    time("Total", "total", "With everything that it calls; recursion counts once", (row) => row.total_ns, totalError),
    has_counts && main !== calls && calls,
    has_instructions && main !== instructions && instructions,
    median && { ...median, cell: (row) => singleCall(row, row.p50_ns), width: cellWidth("≥88.8 ms") },
    longest && { ...longest, cell: longestCall, width: cellWidth("≥88.8 ms") },
    { ...sourceColumn, sort: "source", text: ({ fn }) => `${fn.file?.name ?? fn.module} ${1e9 + fn.line}` },
  ].filter(Boolean);
}

function statisticsTab() {
  let columns;
  const sortedBy = (sort) =>
    columns.find((column) => column.sort && column.sort === sort.replace(/^-/, "")) ?? columns[1];
  const grid = new Grid({
    label: "Statistics",
    onSelect: (row) => adjust({ fn: row.fn.id }),
    onOpen: (row) => go(toSource(row.fn)),
    onSort(name) {
      const again = sortedBy(state.sort).sort === name && !state.sort.startsWith("-");
      go({ sort: again ? `-${name}` : name });
    },
  });
  const sorted = lastAnswer((rows, sort) => {
    columns = statisticsColumns(state.thread);
    const { text, figure } = sortedBy(sort);
    const sign = sort.startsWith("-") ? -1 : 1;
    const keyed = rows.map((row) => ({ row, key: text ? text(row) : -(figure(row) ?? -1) }));
    grid.setColumns(columns, sortedBy(sort).sort, Boolean(text) === sign > 0);
    const byTotal = (a, b) => (b.row.total_ns ?? 0) - (a.row.total_ns ?? 0);
    return keyed.sort((a, b) => (a.key < b.key ? -sign : a.key > b.key ? sign : byTotal(a, b))).map(({ row }) => row);
  });
  const footer = el("p.footer");
  let lastSort = state.sort;

  function show() {
    const all = profile.statistics(state.thread);
    const rows = sorted(matchingRows(state.thread, state.search), state.sort);
    const nothing = state.search ? noMatch() : "No function was measured.";
    grid.setRows(rows, indexOfSelected(rows), nothing, state.sort === lastSort ? null : 0);
    lastSort = state.sort;
    const found = sum(rows, weight);
    const idle = rows.filter((row) => !hasRun(row) && !row.fn.unprobed).length;
    const unprobed = rows.filter((row) => row.fn.unprobed).length;
    footer.textContent = sentence(
      `${state.search ? `${count(rows.length)} of ` : ""}${counted(all.rows.length, "function")}`,
      idle && profile.run.has_counts && `${count(idle)} never called`,
      unprobed && `${count(unprobed)} not measured`,
      profile.run.has_times
        ? `${duration(found)} of ${profile.run.has_waits ? "CPU" : "self"} time`
        : `${count(found)} ${profile.run.main_figure}`,
      state.search && percent(share(found, all.whole)),
      rows.some((row) => row.inlined_calls_in_doubt) && profile.run.doubt,
    );
  }

  return { element: el("div.column", grid.element, footer), show, inspects: true };
}
