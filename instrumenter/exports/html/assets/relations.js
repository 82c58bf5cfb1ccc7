// The Relations tab: who calls the selected function, from where, and what it calls.

/** `end` is the column that names the function on the far side of each call. */
function relationGrid(title, end, wholeOf) {
  const far = (edge) => profile.functions.get(edge[end]);
  const walk = (edge) => go({ fn: edge[end] });
  const grid = new Grid({ label: title, onClick: walk, onOpen: walk });
  const recursive = (edge) => edge.caller_id === edge.callee_id;
  const name = (edge) => [
    functionLink(far(edge)),
    recursive(edge) && el("span.note", "recursion"),
    far(edge).only_inlined ? inlinedBadge() : null,
    !far(edge).measured && el("span.note", edge.library ? "library" : "not hooked"),
  ];
  const bar = shareColumn((edge) => share(edge.total_ns, wholeOf()));
  grid.setColumns([
    { title, width: 200, grow: 3, kind: "named", cell: name },
    profile.run.has_times && timeColumn("Total", (edge) => edge.total_ns, { error: edgeError }),
    // The time of a recursive call is already part of the call around it.
    profile.run.has_times && { ...bar, cell: (edge) => !recursive(edge) && bar.cell(edge) },
    profile.run.has_counts && callsColumn((edge) => edge.inlined_calls_in_doubt),
    { title: "Call site", width: 150, grow: 1, cell: callSite },
  ]);
  return grid;
}

function relationsTab() {
  if (!profile.edges.calls.length && !profile.library_edges.calls.length)
    return emptyTab("No call was measured in this run.");
  let whole;
  const list = functionList();
  const callers = relationGrid("Called by", "caller_id", () => whole);
  const callees = relationGrid("Calls to", "callee_id", () => whole);
  const focus = el("div.toolbar.focus");

  function show() {
    list.show();
    const fn = profile.functions.get(state.fn);
    const row = profile.statistics(state.thread).byId.get(fn.id);
    const calls = profile.calls("caller_id", fn.id, state.thread);
    const incoming = profile.calls("callee_id", fn.id, state.thread);
    whole = row?.total_ns ?? sum(incoming.length ? incoming : calls, (edge) => edge.total_ns);
    callers.setRows(incoming, -1, "No caller was recorded.");
    callees.setRows(calls, -1, "It calls no measured function.");
    const own = () => duration(row.self_ns, fn.only_inlined && selfError(row));
    const figures = row?.total_ns == null ? null : `${callsAndTime(row)} in total  ·  ${own()} in itself`;
    fill(
      focus,
      functionLink(fn),
      fn.only_inlined ? inlinedBadge() : null,
      el("span.dim", whereIs(fn)),
      el("span.end", figures ?? "Not measured here"),
    );
  }

  const footer = el("p.footer", "Click a row to walk to that function, or its name to see its source.");
  const element = el(
    "div.split",
    list.element,
    el("div.column", callers.element, focus, callees.element, footer),
  );
  return { element, show };
}
