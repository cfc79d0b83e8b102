const POLL_MS = 1000;
// A large or struggling service gets a rest after each answer, but not so long that the page looks frozen.
const REST_FACTOR = 4;
const LONGEST_REST_MS = 5000;

let resources = [];
let firstChoice = null;
let lastHeard = null;
let latestPoll = 0;
let timer;

// Until the operator chooses, the first resource in trouble; it stays chosen when it recovers.
function chosenResource() {
  const named = (name) => resources.find((resource) => resource.name === name);
  const wanted = named(new URLSearchParams(location.hash.slice(1)).get('resource')) ?? named(firstChoice);
  if (wanted) return wanted;
  const fallback = resources.find(({ health }) => health.status !== 'up') ?? resources[0];
  firstChoice = fallback?.name;
  return fallback;
}

function render() {
  const chosen = chosenResource();
  showResources(resources, chosen);
  $('detail').hidden = !chosen;
  if (chosen) showDetail(chosen);
}

function showPrivateParts(shown) {
  for (const id of ['diagnosis', 'overview', 'history']) $(id).hidden = !shown;
  $('session').hidden = !shown;
  write($('session'), sessionStorage.getItem(TOKEN_KEY) ? 'Sign out' : 'Sign in');
}

function demandToken(reason) {
  write($('sign-in-reason'), reason);
  if (!$('sign-in').hidden) return;
  $('sign-in').hidden = false;
  $('token').focus();
}

async function load(isCurrent) {
  const health = await ask('health');
  if (isCurrent()) showOverall(health);
  const [listed, findings, audit] = await Promise.all(['resources', 'diagnosis', 'audit'].map((path) => ask(path)));
  if (!isCurrent()) return;
  resources = listed;
  remember(resources);
  showPrivateParts(true);
  showFindings(findings);
  showAudit(audit);
  render();
  const chosen = chosenResource();
  const holders = chosen?.capacity ? await ask(resourcePath(chosen.name, 'holders')) : [];
  if (isCurrent()) showHolders(holders);
}

// A newer poll supersedes one that is under way, so an old answer never covers a new one.
async function poll() {
  clearTimeout(timer);
  const [ticket, began] = [++latestPoll, performance.now()];
  const failure = await load(() => ticket === latestPoll).catch((error) => error);
  if (ticket !== latestPoll) return;
  // A 404 is a resource that was removed between two requests.
  const unreachable = failure !== undefined && ![401, 404].includes(failure.status);
  if (failure?.status === 401) {
    resources = [];
    render();
    showPrivateParts(false);
    demandToken(failure.message);
  }
  if (unreachable) {
    const since = lastHeard ? ` What is shown is from ${lastHeard.toLocaleTimeString()}.` : '';
    write($('offline'), `The service is unreachable.${since} Trying again…`);
    write($('overall'), 'unreachable', 'quiet');
    document.title = 'unreachable · metapool';
  } else {
    lastHeard = new Date();
  }
  $('offline').hidden = !unreachable;
  document.body.classList.toggle('stale', unreachable);
  const rest = Math.min(LONGEST_REST_MS, (performance.now() - began) * REST_FACTOR);
  timer = setTimeout(poll, failure ? POLL_MS : Math.max(POLL_MS, rest));
}

$('sign-in').onsubmit = (event) => {
  event.preventDefault();
  const token = $('token').value.trim();
  if (!/^[ -~]+$/.test(token)) return write($('sign-in-reason'), 'A token consists of printable ASCII characters.');
  sessionStorage.setItem(TOKEN_KEY, token);
  $('token').value = '';
  $('sign-in').hidden = true;
  poll();
};
$('session').onclick = () => {
  if (!sessionStorage.getItem(TOKEN_KEY)) return demandToken('Reading is open, but a change needs a token.');
  sessionStorage.removeItem(TOKEN_KEY);
  poll();
};
$('filter').oninput = render;
$('show-all').onclick = () => {
  mostRows = Infinity;
  render();
};
addEventListener('hashchange', () => {
  showHolders([]);
  render();
  $('name').focus();
  poll();
});
write($('host'), location.host);
poll();
