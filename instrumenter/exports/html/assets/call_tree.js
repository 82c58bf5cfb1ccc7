// The Call Tree tab: top-down, bottom-up, or as a flame graph.

const TREES = { "top-down": "Top-down", "bottom-up": "Bottom-up", flame: "Flame graph" };
const TREE_HINTS = {
  "top-down": "A cycle of calls that repeats itself is folded.",
  "bottom-up": "A caller's figures are those of the function at the top, when called by that path.",
};
const INDENT = 12;
const MOST_INDENTS = 14;

function openRows(root) {
  const rows = [];
  const pending = [...root.children].reverse();
  while (pending.length) {
    const branch = pending.pop();
    rows.push(branch);
    if (branch.open)
      for (let at = branch.children.length - 1; at >= 0; at--) pending.push(branch.children[at]);
  }
  return rows;
}

/** Opens a branch, and goes on down for as long as one child holds most of the time. */
function openHotPath(branch) {
  for (let next = branch; next; next = next.children.find((child) => child.total > next.total / 2))
    next.open = true;
}

function treeColumns(root, measure) {
  const bottomUp = root instanceof Callers;
  const counted = (row) => profile.row(row.counted.id, state.thread);
  const isOffCpu = !["cpu", "all"].includes(measure);
  const withShare = (title, figure, errorOf) => {
    const error = (row) => (isOffCpu ? waitError(figure(row)) : errorOf(counted(row), figure(row), row.calls));
    return [timeColumn(title, figure, { error, width: 84 }), shareColumn(root.whole, figure, error)];
  };
  const isCpu = measure === "cpu" && profile.run.has_waits;
  const total = withShare(isCpu ? "Total CPU" : "Total", (row) => (bottomUp ? row.outermostTotal : row.total), totalError);
  const self = withShare(isCpu ? "CPU" : "Self", (row) => row.self, partError);
  return [
    ...(bottomUp ? [...self, ...total] : [...total, self[0]]),
    profile.run.has_path_counts && callsColumn((row) => profile.isInDoubt(row.counted.id, state.thread)),
  ];
}

function treeTable() {
  let root, bottomUp, measure;
  let margin = 0; // the depth that has no indent. It follows the selected row down a deep stack.
  const refresh = (selected) => {
    const rows = openRows(root);
    const depth = Math.max(0, selected?.depth ?? 0);
    if (depth < margin || depth > margin + MOST_INDENTS) margin = Math.max(0, depth - MOST_INDENTS / 2);
    const title = bottomUp ? "Function, then its callers" : "Function";
    grid.setColumns([
      ...treeColumns(root, measure),
      { title, width: 300, grow: 4, kind: "named", cell: name },
      !bottomUp && sourceColumn,
    ]);
    grid.setRows(rows, rows.indexOf(selected), state.search ? noMatch() : "Nothing was measured here.");
  };
  const choose = (branch) => {
    refresh(branch);
    adjust({ fn: branch.fn.id });
  };
  const toggle = (branch) => {
    if (branch.open) branch.open = false;
    else openHotPath(branch);
    choose(branch);
  };
  const name = (branch) => {
    const indents = clamp(branch.depth - margin, 0, MOST_INDENTS);
    const twisty = el("span.twisty", branch.isLeaf ? "" : branch.open ? "▼" : "►");
    twisty.style.marginLeft = `${indents * INDENT}px`;
    twisty.onclick = (event) => {
      event.stopPropagation();
      toggle(branch);
    };
    return [
      twisty,
      functionLink(branch.fn),
      branch.isInlined && inlinedBadge(),
      indents !== branch.depth - margin && el("span.note", `depth ${branch.depth}`),
    ];
  };
  const grid = new Grid({
    label: "Call tree",
    onSelect: (branch) => adjust({ fn: branch.fn.id }),
    onOpen: (branch) => go(toSource(branch.fn)),
    onLeft: (branch) =>
      branch.open && !branch.isLeaf ? toggle(branch) : branch.depth && choose(branch.parent),
    onRight: (branch) =>
      branch.open ? branch.children.length && choose(branch.children[0]) : toggle(branch),
  });

  /** Opens the way to the selected function. With a search, the way begins at the first match. */
  function findSelected() {
    const found = matchingIds(state.search);
    const path = bottomUp ? [state.fn] : heaviestPath(state.fn, state.thread, measure);
    const branch = root.follow(
      path.slice(
        Math.max(
          0,
          path.findIndex((id) => found.has(id)),
        ),
      ),
    );
    for (let above = branch.parent; above; above = above.parent) above.open = true;
    return branch;
  }

  function show(tree, shownMeasure) {
    measure = shownMeasure;
    if (tree === root && grid.selectedRow?.fn.id === state.fn) return refresh(grid.selectedRow);
    bottomUp = tree instanceof Callers;
    if (tree !== root && tree.children.length) openHotPath(tree.children[0]);
    root = tree;
    refresh(findSelected());
  }

  const opened = () => root && { selected: grid.selectedRow?.path, open: openRows(root).filter((row) => row.open).map((row) => row.path) };

  function restore({ selected, open }) {
    for (const row of openRows(root)) row.open = false;
    for (const path of open) root.follow(path).open = true;
    refresh(selected && root.follow(selected));
  }

  return { element: grid.element, show, opened, restore };
}

function callTreeTab() {
  if (whyNoTree()) return emptyTab(whyNoTree());
  const [table, flame] = [treeTable(), flameGraph()];
  const [toolbar, footer] = [el("div.toolbar"), el("p.footer")];
  const [shown, searched] = [lastAnswer(growTree), lastAnswer(growTree)];
  const measures = { cpu: "On the CPU", wait: "Waiting", ready: "Ready", idle: "Idle", all: "All" };
  for (const name of ["ready", "idle"]) if (!profile.nodes[`${name}_ns`].some(Boolean)) delete measures[name];

  /** CPU time, unless the thread or what was searched for did hardly anything but wait. */
  const fittingMeasure = lastAnswer((thread, search) => {
    if (!profile.run.has_waits || !(search || thread)) return "cpu";
    const [cpu, all] = ["cpu", "all"].map((measure) => searched(false, thread, measure, search).total);
    return cpu < all / 1000 ? "all" : "cpu";
  });

  function show() {
    const kind = Object.hasOwn(TREES, state.tree) ? state.tree : START.tree;
    const measure = Object.hasOwn(measures, state.measure) ? state.measure : fittingMeasure(state.thread, state.search);
    const isFlame = kind === "flame";
    // The flame graph greys out what a search does not find, and keeps its shape.
    const tree = shown(kind === "bottom-up", state.thread, measure, isFlame ? "" : state.search);
    const matches = state.search && (isFlame ? searched(false, state.thread, measure, state.search) : tree);
    fill(
      toolbar,
      choices(TREES, kind, (tree) => go({ tree })),
      profile.run.has_waits && choices(measures, measure, (measure) => go({ measure })),
      el(
        "span.dim.end",
        matches ? `Matches hold ${percent(share(matches.total, tree.whole))} of ` : "",
        duration(tree.whole),
      ),
    );
    [table.element.hidden, flame.element.hidden] = [isFlame, !isFlame];
    footer.textContent = isFlame
      ? "Click a frame to zoom, or twice for its source. Your own code is warm; libraries are blue. " +
        "[i] marks inlined code."
      : `→ opens a row and ← closes it. ${TREE_HINTS[kind]}`;
    (isFlame ? flame : table).show(tree, measure);
  }

  const element = el("div.column", toolbar, table.element, flame.element, footer);
  return { element, show, place: () => !table.element.hidden && table.opened(), restore: table.restore, inspects: true };
}
