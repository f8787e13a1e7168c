// Talking to the server, and what it has said of the run.
const WAIT_SECONDS = 60;
let run = null; // the last answer of api/status

const newKey = () => [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== ""));
const addressOf = (page, values = {}) => `${page || "./"}${query(values).size ? `?${query(values)}` : ""}`;

async function request(path, options = {}, seconds = WAIT_SECONDS) {
  const headers = { ...options.headers, "X-Curator": encodeURIComponent(localStorage.getItem("groupcheck-curator") ?? "") };
  let response;
  try {
    response = await fetch(`api/${path}`, { ...options, headers, signal: AbortSignal.timeout(1000 * seconds) });
  } catch {
    throw new Error("The server does not answer.");
  }
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw Object.assign(new Error(answer?.detail ?? `The server failed, with status ${response.status}.`), { isPreparing: answer?.isPreparing });
}

const get = (path, values) => request(addressOf(path, values));
const post = (path, body = {}, seconds) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) }, seconds);

function showProgress(progress) {
  run.progress = progress;
  byId("conflict-count").textContent = inFigures(progress.conflicts);
  byId("conflict-count").hidden = !progress.conflicts;
}

async function loadStatus() {
  const [before, status] = [run, await get("status")];
  run = status;
  if (before && before.run !== run.run) say("A newer run has been published, and is shown now.");
  showProgress(run.progress);
  if (document.activeElement !== byId("curator")) byId("curator").value = run.curator.name;
  byId("curator").disabled = !run.curator.mayRename;
  byId("signature").firstChild.textContent = run.curator.mayDecide ? "Deciding as " : "Reading only, as ";
  const problems = present([
    run.problem && `Some verdicts cannot be read, and the next run will stop at that. ${run.problem}`,
    run.newerRunProblem && `This run is still shown, though its folder has changed. ${run.newerRunProblem}`,
  ]);
  fill(byId("problems"), problems.map((text) => html("p", { class: "card alert" }, text)));
  const inputs = Object.values(run.origin.inputs).map((path, number) => [number ? " and " : "", userText(path)]);
  const totals = `${counted(run.totals.records, "record")} in ${counted(run.entities, "entity", "entities")}`;
  fill(byId("origin"), `${totals}, repaired on ${run.origin.repaired} from `, inputs, ".");
}
