const WINDOW_MS = 120_000;
const SHORTEST_WINDOW_MS = 20_000;
const MOST_CHARTS = 8;

// By resource name: the `{ at, stats }` of each poll in the window.
let histories = new Map();

function remember(resources) {
  const at = performance.now();
  const recent = (name) => (histories.get(name) ?? []).filter((sample) => at - sample.at <= WINDOW_MS);
  histories = new Map(resources.map(({ name, stats }) => [name, [...recent(name), { at, stats }]]));
}

// A reading turns a sample and the one before it into a figure. A restart makes counters fall.
const growth = (key, now, before) => Math.max(0, now.stats[key] - before?.stats[key]);
const level = (key) => (now) => now.stats[key];
const rate = (key) => (now, before) => (growth(key, now, before) * 1000) / (now.at - before?.at);
const mean = (key) => (now, before) => growth(`${key}.sum`, now, before) / Math.max(1, growth(`${key}.count`, now, before));
const perSecond = (value) => `${amount(value)}/s`;

const CAPACITY_CHARTS = [
  { title: 'In use', read: level('resource.in.use'), bound: level('resource.limit'), format: amount },
  { title: 'Waiting', read: level('resource.waiting'), format: amount, tone: 'degraded' },
  { title: 'Completed', read: rate('resource.hold.seconds.count'), format: perSecond, tone: 'up' },
  { title: 'Mean wait', read: mean('resource.wait.seconds'), format: span, tone: 'degraded' },
  { title: 'Mean hold', read: mean('resource.hold.seconds'), format: span },
];

// Charts follow from what a resource reports, so a type that the console has never seen gets them too.
function chartsOf({ stats }) {
  if ('resource.limit' in stats) return CAPACITY_CHARTS;
  const own = Object.keys(stats).filter((key) => !/^resource\.|\.(sum|count)$/.test(key));
  return own.slice(0, MOST_CHARTS).map((key) => {
    const words = key.replace(/^[^.]+\.|\.total$/g, '').replaceAll('.', ' ');
    const title = words.charAt(0).toUpperCase() + words.slice(1);
    const isCounter = key.endsWith('.total');
    return isCounter ? { title, read: rate(key), format: perSecond, total: stats[key] } : { title, read: level(key), format: amount };
  });
}

// The chart in the list: the use of its capacity, or else its busiest counter.
const headlineOf = (resource) => chartsOf(resource).toSorted((a, b) => (b.total ?? 0) - (a.total ?? 0))[0];

function series(name, read) {
  const points = (histories.get(name) ?? []).map((now, index, all) => [now.at, read(now, all[index - 1])]);
  return points.filter(([, value]) => Number.isFinite(value));
}

// Returns an `<svg>`, and a function that draws a chart in it and returns the chart's latest figure as text.
function plot() {
  const [area, trace, bound] = ['area', 'trace', 'trace bound'].map((name) => element('path', { class: name }));
  const svg = element('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': true }, area, bound, trace);
  const draw = (name, chart) => {
    const [points, bounds] = [chart.read, chart.bound].map((read) => (read ? series(name, read) : []));
    if (points.length === 0) return '–';
    const [end, latest] = points.at(-1);
    const width = Math.max(SHORTEST_WINDOW_MS, end - points[0][0]);
    const top = Math.max(...[...points, ...bounds].map(([, value]) => value)) || 1;
    const x = (at) => (100 - ((end - at) / width) * 100).toFixed(1);
    const path = (of) => of.map(([at, value], index) => `${index ? 'L' : 'M'}${x(at)} ${(96 - (value / top) * 88).toFixed(1)}`).join('');
    trace.setAttribute('d', path(points));
    bound.setAttribute('d', path(bounds));
    area.setAttribute('d', `${path(points)}V100H${x(points[0][0])}Z`);
    return chart.format(latest) + (bounds.length ? ` of ${chart.format(bounds.at(-1)[1])}` : '');
  };
  return [svg, draw];
}

function showCharts(resource) {
  const samples = histories.get(resource.name);
  const covered = Math.max(SHORTEST_WINDOW_MS, samples.at(-1).at - samples[0].at);
  write($('covered'), chartsOf(resource).length ? `the last ${Math.round(covered / 1000)} s` : '');
  reconcile($('charts'), chartsOf(resource), ({ title }) => `${resource.name}/${title}`, (chart) => {
    const [[svg, draw], figure] = [plot(), element('strong')];
    const caption = element('figcaption', {}, element('small', {}, chart.title), figure);
    return [element('figure', { 'data-tone': chart.tone ?? 'accent' }, caption, svg), () => write(figure, draw(resource.name, chart))];
  });
}
