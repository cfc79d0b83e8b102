const MOST_SITES = 20;
// For each actor's changes, for refusals and for dry runs, so that a flood of one cannot hide another.
const MOST_AUDIT_ROWS = 20;

// Each row has a live chart, and a thousand of those make the page slow.
let mostRows = 100;

function showOverall({ status, resources }) {
  const unwell = Object.values(resources).filter((health) => health.status !== 'up').length;
  const total = counted(Object.keys(resources).length, 'resource');
  write($('overall'), status, status);
  write($('tally'), unwell ? `${unwell} of ${total} unwell` : total);
  document.title = `${status} · metapool`;
}

function showFindings(findings) {
  $('all-clear').hidden = findings.length > 0;
  // A resource can have several findings of one kind, such as one for each key that has drifted.
  const alike = Map.groupBy(findings, ({ kind, resource, location }) => JSON.stringify([kind, resource, location]));
  const keys = new Map([...alike].flatMap(([key, group]) => group.map((finding, index) => [finding, key + index])));
  reconcile($('findings'), findings, (finding) => keys.get(finding), ({ resource, location }) => {
    const [severity, summary, fix] = [tag(), element('span'), element('span')];
    const [evidence, button] = [element('dl'), element('button', { type: 'button' }, 'Preview this tune')];
    // A finding may be about the service as a whole.
    const subject = element('a', resources.some(({ name }) => name === resource) ? { href: linkTo(resource) } : {}, resource);
    const headline = element('p', {}, severity, subject, summary);
    const cure = element('p', { class: 'quiet' }, fix, ' ', location && code(location));
    const node = element('li', { class: 'card finding' }, element('div', {}, headline, evidence, cure), button);
    return [node, (finding) => {
      node.dataset.tone = finding.severity;
      write(severity, finding.severity, finding.severity);
      writeSentence(summary, finding.summary);
      writeSentence(fix, finding.fix);
      reconcile(evidence, Object.entries(finding.evidence), ([key]) => key, ([key]) => {
        const figure = element('dd');
        const pair = element('div', {}, element('dt', {}, key.replace(/[-_]/g, ' ')), figure);
        return [pair, ([, value]) => write(figure, typeof value === 'number' ? amount(value) : plain(value))];
      });
      button.hidden = Object.keys(finding.tune).length === 0;
      button.onclick = () => propose(finding);
    }];
  });
}

function showResources(resources, chosen) {
  const filter = $('filter').value.trim().toLowerCase();
  const matching = resources.filter(({ name, type, health }) => `${name} ${type} ${health.status}`.toLowerCase().includes(filter));
  const urgency = (resource) => (resource === chosen ? 2 : Number(resource.health.status !== 'up'));
  const kept = new Set(matching.toSorted((a, b) => urgency(b) - urgency(a)).slice(0, mostRows));
  $('show-all').hidden = kept.size === matching.length;
  write($('show-all'), `Show all ${matching.length}`);
  reconcile($('resources'), matching.filter((resource) => kept.has(resource)), ({ name }) => name, ({ name }) => {
    const [status, kind, figure, note] = [element('span', { class: 'status' }), element('small'), element('span'), element('small')];
    const [[svg, draw], fill] = [plot(), element('div')];
    const meter = element('div', { class: 'meter' }, fill);
    const title = element('div', {}, element('strong', {}, name), status, kind);
    const link = element('a', { class: 'resource', href: linkTo(name) }, title, svg, element('div', { class: 'use' }, figure, meter, note));
    return [element('li', {}, link), (resource) => {
      const { health, stats } = resource;
      const chart = headlineOf(resource);
      const waiting = stats['resource.waiting'] && `${amount(stats['resource.waiting'])} waiting`;
      link.setAttribute('aria-current', name === chosen?.name);
      link.dataset.tone = health.status === 'up' ? 'accent' : health.status;
      write(status, health.status, health.status);
      write(kind, [resource.type, resource.state !== 'running' && resource.state, waiting].filter(Boolean).join(' · '));
      write(figure, chart ? draw(name, chart) : '');
      write(note, chart && !chart.bound ? chart.title.toLowerCase() : '');
      meter.hidden = !chart?.bound;
      fill.style.width = `${Math.min(1, stats['resource.in.use'] / stats['resource.limit'] || 0) * 100}%`;
    }];
  });
}

function showDetail(resource) {
  const { status, reason } = resource.health;
  write($('name'), resource.name);
  write($('health'), status, status);
  write($('facts'), `${resource.type} · ${resource.state} · version ${resource.version}`);
  writeSentence($('health-reason'), status === 'up' ? '' : reason, status);
  $('refresh').hidden = !resource.refreshable;
  $('holding').hidden = !resource.capacity;
  showCharts(resource);
  showSettings(resource);
}

// Holders come oldest first, so each site's first is its oldest.
function showHolders(holders) {
  const sites = [...Map.groupBy(holders, (holder) => holder.site)];
  const shown = sites.length > MOST_SITES ? `, the oldest ${MOST_SITES} shown` : '';
  write($('holders-count'), holders.length ? `${holders.length} from ${counted(sites.length, 'call site')}${shown}` : 'none');
  $('holders-table').hidden = holders.length === 0;
  reconcile($('holders'), sites.slice(0, MOST_SITES), ([site]) => site, ([site]) => {
    const [count, age] = [element('td', { class: 'number' }), element('td', { class: 'number' })];
    const flags = { leaked: tag('leak', 'down'), waiting_for_more: tag('waits for another', 'degraded'), long_running: tag('long-running', 'quiet') };
    return [element('tr', {}, cell(code(site), ...Object.values(flags)), count, age), ([, held]) => {
      write(count, String(held.length));
      write(age, span(held[0].age_seconds));
      for (const [flag, node] of Object.entries(flags)) node.hidden = !held.some((holder) => holder[flag]);
    }];
  });
}

function showAudit(entries) {
  const kinds = Map.groupBy(entries, ({ outcome, actor }) => (outcome === 'applied' ? `by ${actor}` : outcome));
  const shown = [...kinds.values()].flatMap((kind) => kind.slice(0, MOST_AUDIT_ROWS)).sort((a, b) => b.sequence - a.sequence);
  write($('audit-count'), entries.length > shown.length ? `${shown.length} of ${entries.length}, the newest of each kind` : entries.length ? 'newest first' : 'nothing yet');
  $('audit-table').hidden = entries.length === 0;
  reconcile($('audit'), shown, JSON.stringify, (entry) => {
    const when = new Date(entry.time).toLocaleString(undefined, { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });
    const tone = { applied: 'up', refused: 'down' }[entry.outcome] ?? 'quiet';
    return [element('tr', {},
      cell(element('time', { datetime: entry.time }, when)),
      cell(entry.actor),
      cell(entry.resource),
      cell(entry.action, ' ', code(describeChanges(entry.changes)), describeTerms(entry)),
      cell(entry.reason),
      cell(tag(entry.outcome, tone), entry.error && writeSentence(element('small'), entry.error)))];
  });
}
