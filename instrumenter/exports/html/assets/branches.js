// The call tree, top-down and bottom-up. A branch merges the stored nodes that share a path, and finds
// its children only when asked, so that a click costs what it shows and not what the profile holds.

const MEASURES = {
  cpu: (nodes, index) => Math.max(0, nodes.self_ns[index] - nodes.wait_ns[index]),
  wait: (nodes, index) => nodes.wait_ns[index],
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
  return { ...nodes, size, self, total, firstChild, nextSibling };
});

class Branch {
  #children;
  members = [];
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
    const groups = new Map();
    visit((node, counted = node) => {
      if (!nodes.total[counted] && !profile.run.has_counts) return;
      const id = nodes.function_id[node];
      let child = groups.get(id);
      if (!child) groups.set(id, (child = new this.constructor(nodes, this, profile.functions.get(id))));
      child.members.push(node, counted);
      child.self += nodes.self[counted];
      child.total += nodes.total[counted];
      child.calls += nodes.calls[counted];
    });
    this.#children = [...groups.values()].sort((a, b) => b.weight - a.weight || b.calls - a.calls);
    return this.#children;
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
  get weight() {
    return this.total;
  }

  get isLeaf() {
    return this.members.every((node) => this.nodes.firstChild[node] < 0);
  }

  visitChildren(add) {
    const { firstChild, nextSibling } = this.nodes;
    for (let at = 0; at < this.members.length; at += 2) {
      for (let child = firstChild[this.members[at]]; child >= 0; child = nextSibling[child]) add(child);
    }
  }
}

/** Its figures are those of the function at the top, when called along this path. */
class Callers extends Branch {
  get weight() {
    return this.self;
  }

  get isLeaf() {
    return this.members.every((node, at) => at % 2 || this.nodes.parent[node] < 0);
  }

  visitChildren(add) {
    for (let at = 0; at < this.members.length; at += 2) {
      const parent = this.nodes.parent[this.members[at]];
      if (parent >= 0) add(parent, this.members[at + 1]);
    }
  }
}

/** The root of a tree. With a search, it starts at the functions that match. `whole` is the thread's time. */
function growTree(bottomUp, thread, measure, search) {
  const nodes = forest(measure);
  const found = search && profile.matching(search);
  const root = new (bottomUp ? Callers : Callees)(nodes, null, null);
  const covered = new Uint8Array(nodes.size);
  root.whole = 0;
  root.grow((add) => {
    for (let node = 0; node < nodes.size; node++) {
      if (thread && nodes.thread[node] !== thread) continue;
      root.whole += nodes.self[node];
      if (!bottomUp && covered[nodes.parent[node]]) covered[node] = 1;
      else if (!found || found.has(nodes.function_id[node])) {
        covered[node] = 1;
        add(node);
      }
    }
  });
  root.total = root.self = sum(root.children, (child) => child.weight);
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
