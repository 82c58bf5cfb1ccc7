// The Timeline tab: the stored calls of each thread, against wall time.

const RULER_HEIGHT = 24;
const TICK_SPACING = 110;
const NARROWEST_SPAN = 2;
const SHORTEST_VIEW_NS = 100;

/** One lane for each thread and level. A lane's spans do not overlap, and are in order of time. */
function timelineLanes() {
  const { spans } = profile;
  const size = spans.thread.length;
  const [starts, ends] = [new Float64Array(size), new Float64Array(size)];
  const threads = new Map();
  let [now, first, last] = [0, Infinity, 0];
  for (let index = 0; index < size; index++) {
    starts[index] = now += spans.step_ns[index];
    ends[index] = now + spans.length_ns[index];
    first = Math.min(first, now);
    last = Math.max(last, ends[index]);
    (entry(threads, spans.thread[index], () => [])[spans.level[index]] ??= []).push(index);
  }
  const rows = lastAnswer((only) =>
    [...threads]
      .filter(([id]) => !only || id === only)
      .flatMap(([id, lanes]) => [profile.threadTitle(id), ...lanes]),
  );
  return { starts, ends, first, last: Math.max(last, first + SHORTEST_VIEW_NS), rows };
}

/** The first place in a lane, from `low` on, whose span ends after a moment. */
function firstEndingAfter(lane, ends, ns, low = 0) {
  let high = lane.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (ends[lane[middle]] > ns) high = middle;
    else low = middle + 1;
  }
  return low;
}

function timelineGaps() {
  const { stored_calls, events_dropped, events_complete_until_ns } = profile.run;
  const shown = profile.spans.thread.length;
  return sentence(
    shown < stored_calls
      ? `The longest ${count(shown)} of ${count(stored_calls)} stored calls`
      : counted(shown, "stored call"),
    events_dropped && `after ${duration(events_complete_until_ns)} (shaded) not every call was stored`,
  );
}

function timelineTab() {
  const { spans, run } = profile;
  if (!spans.thread.length) return emptyTab(`There are no stored calls to show: ${run.why_no_calls}.`);
  const { starts, ends, first, last, rows } = timelineLanes();
  const functionOf = (span) => profile.functions.get(spans.function_id[span]);
  let [from, to] = [first, last];
  const xOf = (ns) => ((ns - from) / (to - from)) * drawing.width;
  const nsOf = (x) => from + (x / drawing.width) * (to - from);

  function look(start, end) {
    const length = clamp(end - start, SHORTEST_VIEW_NS, last - first);
    from = clamp(start, first, last - length);
    to = from + length;
    drawing.redraw();
  }
  const pan = (fraction) => look(from + fraction * (to - from), to + fraction * (to - from));
  function zoom(factor, around = (from + to) / 2) {
    factor = Math.max(factor, SHORTEST_VIEW_NS / (to - from));
    look(around - (around - from) * factor, around + (to - around) * factor);
  }

  /** Of the spans that end within one narrowest box only the first is drawn, so the cost follows the width. */
  function paintLane(lane, y) {
    for (let at = firstEndingAfter(lane, ends, from); at < lane.length && starts[lane[at]] < to;) {
      const span = lane[at];
      const x = Math.max(0, xOf(starts[span]));
      const right = Math.max(x + NARROWEST_SPAN, Math.min(drawing.width, xOf(ends[span])));
      drawing.box(span, functionOf(span), x, y, right - x, () =>
        spellings(functionOf(span), ends[span] - starts[span]),
      );
      at = firstEndingAfter(lane, ends, nsOf(right), at + 1);
    }
  }

  function paint(scrolled) {
    const { context, theme, width, height } = drawing;
    const band = (colour, ...box) => {
      context.fillStyle = colour;
      context.fillRect(...box);
    };
    const roughStep = Math.max(1, nsOf(TICK_SPACING) - from);
    const power = 10 ** Math.floor(Math.log10(roughStep));
    const step = [1, 2, 5, 10].find((factor) => factor * power >= roughStep) * power;
    const ticks = [];
    for (let ns = Math.ceil(Math.max(0, from) / step) * step; ns < to; ns += step) ticks.push(ns);

    if (run.events_dropped)
      band(theme.panel, Math.max(0, xOf(run.events_complete_until_ns)), 0, width, height);
    for (const ns of ticks) band(theme.line, Math.round(xOf(ns)), 0, 1, height);
    const shown = rows(state.thread);
    if (!shown.length) drawing.text("This thread has no stored calls.", 16, RULER_HEIGHT + 8, theme.dim);
    for (let row = Math.floor(scrolled / BOX_HEIGHT); row < shown.length; row++) {
      const y = RULER_HEIGHT + row * BOX_HEIGHT - scrolled;
      if (y > height) break;
      if (typeof shown[row] === "string") drawing.text(shown[row], 8, y + 1, theme.dim);
      else paintLane(shown[row], y);
    }
    band(theme.page, 0, 0, width, RULER_HEIGHT);
    band(theme.line, 0, RULER_HEIGHT - 1, width, 1);
    for (const ns of ticks) {
      band(theme.line, Math.round(xOf(ns)), 0, 1, RULER_HEIGHT);
      drawing.text(instant(ns, step, to), xOf(ns) + 5, 2, theme.dim);
    }
    drawing.contentHeight = RULER_HEIGHT + (shown.length + 1) * BOX_HEIGHT;
  }

  const describe = (span) => [
    functionOf(span).name,
    `${duration(ends[span] - starts[span])} from ${instant(starts[span], 1e3)}${spans.finished[span] ? "" : ", and never returned"}`,
    `${duration(spans.duration_ns[span])} ${run.clock === "cpu" ? "of CPU time" : "without the probes"}`,
  ];
  const drawing = new Drawing({ label: "Timeline", paint, describe });
  steerTimeline(drawing, { pan, zoom, nsOf, fit: () => look(first, last) }, (span, twice) =>
    twice ? go(toSource(functionOf(span))) : adjust({ fn: functionOf(span).id }),
  );

  const button = (label, title, onclick) => el("button", { title, onclick }, label);
  const zooms = el(
    "div.choices",
    button("−", "Zoom out", () => zoom(2)),
    button("+", "Zoom in", () => zoom(0.5)),
    button("Fit", "Show everything", () => look(first, last)),
  );
  // A link has its call in the middle of the range, so the range may reach past either end of the run.
  const arrive = lastAnswer((start, end) => ([from, to] = end > start ? [start, end] : [first, last]));
  const element = el(
    "div.column",
    el("div.toolbar", zooms, el("span.dim", timelineGaps())),
    drawing.element,
    el(
      "p.footer",
      "Scroll to zoom and drag to move. Click a call to select its function, or twice for the source.",
    ),
  );
  function show() {
    arrive(state.from, state.to);
    drawing.redraw();
  }
  return { element, show, inspects: true };
}

function steerTimeline(drawing, { pan, zoom, nsOf, fit }, choose) {
  const { canvas, element } = drawing;
  let dragged = 0;
  canvas.onpointerdown = (event) => {
    dragged = 0;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!event.buttons) return;
    dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
    pan(-event.movementX / drawing.width);
    element.scrollTop -= event.movementY;
  };
  canvas.onclick = (event) => {
    const span = drawing.itemAt(event);
    if (dragged < 4 && span !== undefined) choose(span, event.detail === 2);
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX / drawing.width);
    else zoom(Math.exp(clamp(event.deltaY, -200, 200) / 300), nsOf(event.offsetX));
  };
  const keys = {
    ArrowLeft: () => pan(-0.15),
    ArrowRight: () => pan(0.15),
    "+": () => zoom(0.5),
    "=": () => zoom(0.5),
    "-": () => zoom(2),
    Escape: fit,
  };
  element.onkeydown = (event) => {
    if (!event.altKey && !event.ctrlKey && !event.metaKey) keys[event.key]?.();
  };
}
