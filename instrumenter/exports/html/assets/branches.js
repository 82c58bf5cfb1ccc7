// The call tree, top-down and bottom-up. A branch merges the stored nodes that share a path, and finds
// its children only when asked, so that a click costs what it shows and not what the profile holds.

const MEASURES = {
  cpu: (nodes, index) => Math.max(0, nodes.self_ns[index] - nodes.wait_ns[index]),
  wait: (nodes, index) => Math.max(0, nodes.wait_ns[index] - nodes.idle_ns[index] - nodes.ready_ns[index]),
  ready: (nodes, index) => nodes.ready_ns[index],
  idle: (nodes, index) => nodes.idle_ns[index],
  all: (nodes, index) => nodes.self_ns[index],
};

/** The stored nodes, with links to their children and their times by one measure. */
const forest = lastAnswer((measure) => {
  const { nodes } = profile;
  const size = nodes.parent.length;
  const self = new Float64Array(size).map((_, index) => MEASURES[measure](nodes, index));
  const total = self.slice();
  const firstChild = new Int32Array(size).fill(-1);
  const nextSibling = new Int32Array(size);
  for (let index = size - 1; index >= 0; index--) {
    const parent = nodes.parent[index];
    if (parent < 0) continue;
    total[parent] += total[index];
    nextSibling[index] = firstChild[parent];
    firstChild[parent] = index;
  }
  // The newest branch of each function, by id. An array is several times faster than a Map for each parent.
  const growing = new Array(profile.functions.size + 1).fill(null);
  return { ...nodes, size, self, total, firstChild, nextSibling, growing };
});

class Branch {
  #children;
  // Siblings share one array, in which each member is a node, a counted node and the place of the member before.
  #members;
  #lastMember = -1;
  self = 0;
  total = 0;
  calls = 0;
  open = false;

  constructor(nodes, parent, fn) {
    this.nodes = nodes;
    this.parent = parent;
    this.fn = fn;
    this.depth = parent ? parent.depth + 1 : -1;
  }

  /** Heaviest first. */
  get children() {
    return this.#children ?? this.grow((add) => this.visitChildren(add));
  }

  /** `visit` names each stored node that belongs to a child, and the node whose figures it brings. */
  grow(visit) {
    const { nodes } = this;
    const [children, members] = [[], []];
    visit((node, counted = node) => {
      const id = nodes.function_id[node];
      let child = nodes.growing[id];
      if (child?.parent !== this) {
        child = nodes.growing[id] = new this.constructor(nodes, this, profile.functions.get(id));
        child.#members = members;
        children.push(child);
      }
      child.#lastMember = members.push(node, counted, child.#lastMember) - 3;
      child.self += nodes.self[counted];
      child.total += nodes.total[counted];
      child.calls = child.calls == null || nodes.calls[counted] == null ? null : child.calls + nodes.calls[counted];
    });
    this.#children = children.sort((a, b) => b.weight - a.weight || b.total - a.total || b.calls - a.calls);
    return this.#children;
  }

  /** Whether `test(node, counted)` holds for any of the stored nodes that it merges. */
  someMember(test) {
    for (let at = this.#lastMember; at >= 0; at = this.#members[at + 2]) {
      if (test(this.#members[at], this.#members[at + 1])) return true;
    }
    return false;
  }

  /** Whether its function was reached here only as inlined code. */
  get isInlined() {
    return Boolean(this.fn) && !this.someMember((node) => !this.nodes.inlined[node]);
  }

  /** The ids of the functions from the root down to here. */
  get path() {
    const ids = [];
    for (let branch = this; branch.parent; branch = branch.parent) ids.push(branch.fn.id);
    return ids.reverse();
  }

  /** The branch at the end of a path, or as far along it as this tree goes. */
  follow(path) {
    let branch = this;
    for (const id of path) {
      const child = branch.children.find((each) => each.fn.id === id);
      if (!child) break;
      branch = child;
    }
    return branch;
  }
}

class Callees extends Branch {
  get counted() {
    return this.fn;
  }

  get weight() {
    return this.total;
  }

  get isLeaf() {
    return !this.someMember((node) => this.nodes.firstChild[node] >= 0);
  }

  visitChildren(add) {
    const { firstChild, nextSibling } = this.nodes;
    this.someMember((node) => {
      for (let child = firstChild[node]; child >= 0; child = nextSibling[child]) add(child);
    });
  }
}

/** Its figures are those of the function at the top, when called along this path. */
class Callers extends Branch {
  #outermostTotal;

  /** A function can lie beneath itself, and then the outer node's total holds the inner one's. */
  get outermostTotal() {
    if (this.#outermostTotal === undefined) {
      const { parent, total } = this.nodes;
      const counted = new Set();
      this.someMember((_, node) => void counted.add(node));
      const isOutermost = (node) => {
        for (let above = parent[node]; above >= 0; above = parent[above]) if (counted.has(above)) return false;
        return true;
      };
      this.#outermostTotal = sum([...counted].filter(isOutermost), (node) => total[node]);
    }
    return this.#outermostTotal;
  }

  /** The function at the top, whose figures these are. */
  get counted() {
    return this.depth ? this.parent.counted : this.fn;
  }

  /** Functions rank by their own time. A function's callers rank by all the time that they had it take. */
  get weight() {
    return this.depth > 0 ? this.outermostTotal : this.self;
  }

  get isLeaf() {
    return !this.someMember((node) => this.nodes.parent[node] >= 0);
  }

  visitChildren(add) {
    this.someMember((node, counted) => {
      if (this.nodes.parent[node] >= 0) add(this.nodes.parent[node], counted);
    });
  }
}

/** The root of a tree. With a search, it starts at the functions that match. `whole` is the thread's time. */
function growTree(bottomUp, thread, measure, search) {
  const nodes = forest(measure);
  const found = search && matchingIds(search);
  const root = new (bottomUp ? Callers : Callees)(nodes, null, null);
  const covered = new Uint8Array(nodes.size);
  root.whole = 0;
  root.grow((add) => {
    for (let node = 0; node < nodes.size; node++) {
      if (thread && nodes.thread[node] !== thread) continue;
      root.whole += nodes.self[node];
      if (!bottomUp && nodes.parent[node] >= 0 && covered[nodes.parent[node]]) covered[node] = 1;
      else if (!found || found.has(nodes.function_id[node])) {
        covered[node] = 1;
        add(node);
      }
    }
  });
  // Some paths may lack a count, but a function has one.
  if (bottomUp && profile.run.has_path_counts)
    for (const child of root.children) child.calls ??= profile.row(child.fn.id, thread)?.calls ?? null;
  root.total = root.self = sum(root.children, (child) => child.weight);
  // For the functions, the same whole as in every other tab.
  if (measure === "cpu") root.whole = profile.statistics(thread).whole;
  return root;
}

/** The path along which a function took most time. */
function heaviestPath(id, thread, measure) {
  const nodes = forest(measure);
  let best = -1;
  for (let node = 0; node < nodes.size; node++) {
    if (nodes.function_id[node] !== id || (thread && nodes.thread[node] !== thread)) continue;
    if (best < 0 || nodes.total[node] > nodes.total[best]) best = node;
  }
  const path = [];
  for (let node = best; node >= 0; node = nodes.parent[node]) path.push(nodes.function_id[node]);
  return path.reverse();
}
