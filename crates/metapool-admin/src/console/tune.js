// What the operator has typed and not yet applied. `version` is that of the settings they saw then,
// so that a change made by someone else in the meantime is not overwritten unseen.
let draft = { name: null, edits: new Map(), version: null };

function startDraft(name) {
  draft = { name, edits: new Map(), version: null };
  $('reason').value = $('ttl').value = $('guard').value = '';
  writeSentence($('outcome'), '');
}

function edit(key, text) {
  const { settings, version } = chosenResource();
  if (draft.edits.size === 0) draft.version = version;
  if (text === plain(settings[key].value)) draft.edits.delete(key);
  else draft.edits.set(key, text);
  writeSentence($('outcome'), '');
}

function showSettings({ name, settings }) {
  if (draft.name !== name) startDraft(name);
  const [live, fixed] = [true, false].map((tunable) => Object.entries(settings).filter(([, it]) => it.tunable === tunable));
  write($('tunable-count'), live.length ? `${live.length} tunable` : 'none is tunable');
  write($('fixed-count'), `${counted(fixed.length, 'setting')} that cannot be tuned`);
  $('tunable').hidden = live.length === 0;
  $('fixed').hidden = fixed.length === 0;
  reconcile($('live-settings'), live, ([key]) => `${name}/${key}`, settingRow);
  reconcile($('fixed-settings'), fixed, ([key]) => `${name}/${key}`, settingRow);
}

function settingRow([key, { tunable, doc }]) {
  const field = tunable ? element('input', { name: key, 'aria-label': key, autocomplete: 'off', spellcheck: false }) : code();
  const [bounds, declared, origin, expiry] = [element('small'), code(), tag(), element('small')];
  field.oninput = () => {
    edit(key, field.value);
    render();
  };
  const row = element('tr', {}, element('td', { title: doc }, code(key), bounds), cell(field), cell(declared), cell(origin, expiry));
  return [row, ([, setting]) => {
    const text = draft.edits.get(key) ?? plain(setting.value);
    if (!tunable) write(field, text);
    else if (field.value !== text) field.value = text;
    field.classList.toggle('edited', draft.edits.has(key));
    const limits = ['min', 'max'].filter((bound) => bound in setting);
    write(bounds, limits.map((bound) => `${bound} ${plain(setting[bound])}`).join(', '));
    write(declared, plain(setting.declared));
    write(origin, setting.origin, plain(setting.value) === plain(setting.declared) ? 'quiet' : 'degraded');
    write(expiry, 'expires_in_seconds' in setting ? `undone in ${span(Math.ceil(setting.expires_in_seconds))}` : '');
  }];
}

// Asks for a change to the chosen resource, and says how it went with `describe(answer)`.
async function change(action, body, describe) {
  const asked = draft;
  const say = (text, tone) => draft.name === asked.name && writeSentence($('outcome'), text, tone);
  try {
    const answer = await ask(resourcePath(asked.name, action), { reason: $('reason').value || undefined, ...body });
    if (!body.dry_run && action !== 'refresh' && draft === asked) startDraft(asked.name);
    say(describe(answer), body.dry_run ? 'accent' : 'up');
  } catch (error) {
    if (!(error instanceof Refusal)) say('No answer came. See the audit for whether it was applied.', 'down');
    else say(`Refused: ${error.message}`, 'down');
    if (error.status === 401) demandToken(error.message);
    // They have now been told of the other change, so their next attempt builds on it.
    if (error.status === 409) asked.version = null;
  }
  await poll();
}

function tune(dryRun) {
  if (draft.edits.size === 0) return writeSentence($('outcome'), 'Change a value first.', 'quiet');
  const [ttl, guard] = [$('ttl').value || undefined, $('guard').value || undefined];
  const body = { set: Object.fromEntries(draft.edits), ttl, guard, dry_run: dryRun, if_version: draft.version ?? chosenResource().version };
  return change('tune', body, ({ changes }) => `${dryRun ? 'Would change' : 'Changed'} ${describeChanges(changes) || 'nothing'}${describeTerms(body)}.`);
}

async function propose({ resource, tune: values, kind }) {
  history.replaceState(null, '', linkTo(resource));
  startDraft(resource);
  for (const [key, value] of Object.entries(values)) edit(key, plain(value));
  $('reason').value = kind.replaceAll('-', ' ');
  render();
  await tune(true);
  $('apply').focus();
}

// The second click of a double click is ignored. It would call a change refused that the first one
// made, or confirm a stale edit before the operator had read its refusal.
function onPress(id, act) {
  $(id).onclick = (event) => void (event.detail < 2 && act());
}

// Enter in a field previews: only the Apply button changes anything.
$('tune').onsubmit = (event) => {
  event.preventDefault();
  tune(true);
};
onPress('apply', () => tune(false));
onPress('reset', () => change('reset', {}, ({ changes }) => (changes.length ? `Reset ${describeChanges(changes)}.` : 'Every value is as declared.')));
onPress('refresh', () => change('refresh', {}, () => 'Idle connections are being replaced, and held ones will be when they return.'));
