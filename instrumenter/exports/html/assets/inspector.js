// The selected function's figures, beside the tabs that show many functions.

const HISTOGRAM_BARS = 36;
const HOTTEST_LINES = 5;
const LIBRARY_CALLS = 5;

function inspect(fn) {
  if (!fn) return [el("p.dim", "Select a function to see its figures.")];
  const row = profile.row(fn.id, state.thread);
  const slowest = profile.slowestCalls(fn.id, state.thread);
  const jump = (label, changes) => el("button", { onclick: () => go(changes) }, label);
  return [
    el("h2", functionLink(fn)),
    fn.signature !== fn.name && el("code.dim", fn.signature),
    el(
      "p.dim",
      fn.file && link("a.link", toSource(fn), place(fn.file, fn.line)),
      fn.file && fn.module && " in ",
      fn.module,
      fn.only_inlined ? inlinedBadge() : null,
    ),
    el(
      "div.actions",
      jump("Source", toSource(fn)),
      !whyNoTree() && [
        jump("Relations", { tab: "relations" }),
        jump("Call Tree", { tab: "tree", tree: "top-down" }),
      ],
    ),
    row
      ? figureList(row)
      : !fn.unprobed && el(
          "p.dim",
          fn.measured ? `It did not run ${profile.period ? "in this part" : "on this thread"}.` : "Not hooked: it is known only by its calls.",
        ),
    ...warningsOf(fn).map((text) => el("p.yellow", text)),
    row?.inlined_calls_in_doubt ? el("p.yellow", profile.run.doubt) : null,
    ...section("Library calls", longestLibraryCalls(fn).map(libraryCall)),
    ...section(
      state.thread ? "Call durations, all threads" : "Call durations",
      histogram(profile.histogram(fn.id)),
    ),
    ...section(slowest[0]?.is_stretch ? "Longest stretches on the stack" : "Slowest calls", slowest.map(slowCall)),
    ...section(
      "Hottest lines",
      hottestLines(fn).map((line) => hotLine(fn, line)),
    ),
  ];
}

const section = (title, parts) => (parts.length ? [el("h3", title), ...parts] : []);

/** A call whose timer stopped at a tail call has lasted longer. */
const isCut = (row) => row.fn.marks.includes("t");
const singleCall = (row, ns) => (row.max_ns && isCut(row) ? "≥" : "") + duration(ns, callsError(1));

const longestCall = (row) =>
  row.max_ns && isPartlyTimed(row) && !isCut(row) ? `≥${duration(row.max_ns)}` : singleCall(row, row.max_ns);

function figureList(row) {
  const calls = (number) => doubted(count(number), row.inlined_calls_in_doubt);
  const offCpu = (ns) => duration(ns, waitError(ns));
  const oneCall = (ns) => duration(ns, callsError(1));
  const figures = [
    [selfTitle(), busy(row), (ns) => duration(ns, selfError(row))],
    ["Waiting", waiting(row), offCpu],
    ["Ready", row.ready_ns || null, offCpu],
    ["Idle", row.idle_ns || null, offCpu],
    ["Total", row.total_ns, (ns) => duration(ns, totalError(row))],
    ["In libraries", row.library_ns || null, (ns) => duration(ns, sampledError(ns))],
    ["Calls", row.calls, calls],
    ["Inlined calls", hasRealCalls(row) ? row.inlined_calls || null : null, calls],
    ["Timed calls", hasRealCalls(row) && isPartlyTimed(row) ? row.timed_calls : null, count],
    ["Instructions", row.instructions, count],
    ["Min", row.min_ns, oneCall],
    ["Median", row.p50_ns, (ns) => singleCall(row, ns)],
    ["Max", row.max_ns, () => longestCall(row)],
    ["Total per call", row.calls && row.total_ns ? Math.round(row.total_ns / row.calls) : null],
    ["p99", row.p99_ns, (ns) => singleCall(row, ns)],
    ["Probe cost", row.overhead_ns],
  ];
  const item = ([name, value, spell = duration]) => el(spell(value).length > 9 ? "div.wide" : "div", el("dt", name), el("dd", spell(value)));
  return el("dl", figures.filter(([, value]) => value != null).map(item));
}

/** Time runs along a log scale. Heights go by the square root, so that a rare slow call still shows. */
function histogram(buckets) {
  if (sum(buckets, (bucket) => bucket.calls) < 2) return [];
  const low = Math.max(1, buckets[0].low_ns);
  const high = Math.max(low + 1, buckets.at(-1).high_ns);
  const along = (ns) => Math.log(Math.max(low, ns) / low) / Math.log(high / low);
  // Narrower bars than the stored buckets would show gaps that are not there.
  const widest = Math.max(
    ...buckets.map((bucket) => along(bucket.high_ns) - along(Math.max(bucket.low_ns, 16))),
  );
  const size = clamp(Math.round(1 / Math.max(widest, 0.001)), 1, HISTOGRAM_BARS);
  const bars = Array.from({ length: size }, () => []);
  for (const bucket of buckets) {
    bars[Math.min(size - 1, Math.floor((size * (along(bucket.low_ns) + along(bucket.high_ns))) / 2))].push(
      bucket,
    );
  }
  const callsIn = (bar) => sum(bar, (bucket) => bucket.calls);
  const most = Math.max(...bars.map(callsIn));
  const draw = (bar) => {
    if (!bar.length) return el("div");
    const title = `${counted(callsIn(bar), "call")} from ${duration(bar[0].low_ns)} to ${duration(bar.at(-1).high_ns)}`;
    return el(
      "div",
      { title },
      el("b", { style: `height:${Math.max(3, 100 * Math.sqrt(callsIn(bar) / most))}%` }),
    );
  };
  const ticks = [low, Math.round(Math.sqrt(low * high)), high].map((ns) => el("span", duration(ns)));
  return [el("div.histogram", bars.map(draw)), el("div.pair.dim", ticks)];
}

/** Its link leads to it in the timeline, or else to what its samples found. */
function slowCall(call) {
  const { thread, start_ns, end_ns, duration_ns } = call;
  const when = start_ns == null ? "" : `at ${instant(start_ns, 1e3)}`;
  const text = profile.threads.size > 1 ? `${when} on thread ${thread}` : when;
  const margin = Math.max(end_ns - start_ns, 1000);
  const around = { tab: "timeline", from: start_ns - margin, to: end_ns + margin, only: onlyCall(call) };
  const within = { tab: "tree", tree: "top-down", zoom: "", search: "", only: onlyCall(call) };
  const there = call.is_stored ? around : partsOf(profile, call).length > 0 && within;
  return el(
    "div.pair",
    el("span", duration(duration_ns, call.is_stretch ? waitError(1) : callsError(1))),
    there ? link("a.link", there, text) : el("span.dim", { title: "This call was not stored" }, text),
  );
}

const longestLibraryCalls = (fn) =>
  profile
    .calls("caller_id", fn.id, state.thread)
    .filter((edge) => edge.library)
    .slice(0, LIBRARY_CALLS);

function libraryCall(edge) {
  const { last, signature } = profile.functions.get(edge.callee_id);
  const figure = profile.run.has_times ? duration(edge.total_ns, edgeError(edge)) : counted(edge.calls, "call");
  const words = `${figure} ${profile.run.has_times ? "in" : "of"} ${last}`;
  return el("div.pair", el("span", { title: signature }, words), callSite(edge));
}

function hottestLines(fn) {
  const lines = profile.measuredLines("function_id", fn.id, state.thread).filter(lineWeight);
  return lines.sort((a, b) => lineWeight(b) - lineWeight(a)).slice(0, HOTTEST_LINES);
}

function hotLine(fn, line) {
  const there = { ...toSource(fn), file: line.file_id, line: line.line };
  const figure = profile.run.has_times
    ? duration(busy(line), lineError(line))
    : counted(lineWeight(line), line.instructions == null ? "hit" : "instruction");
  return el(
    "div.pair",
    el("span", figure),
    link("a.link", there, place(profile.files.get(line.file_id), line.line)),
  );
}
