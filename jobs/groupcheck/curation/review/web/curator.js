// Who is deciding: the token, and the name in the header.
const newKey = () => [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const usesToken = "usesToken" in document.body.dataset;
// Each tab keeps the name that it shows. A new tab starts with the last one that was typed.
let typedName = sessionStorage.getItem("groupcheck-curator") ?? localStorage.getItem("groupcheck-curator") ?? "";
sessionStorage.setItem("groupcheck-curator", typedName);

const curatorName = () => typedName.trim() || (localStorage.getItem("groupcheck-default-curator") ?? "");

function rename(name) {
  typedName = name;
  for (const storage of [sessionStorage, localStorage]) storage.setItem("groupcheck-curator", name);
}

function showCurator({ name, mayRename, mayDecide }) {
  // The server's login is the same for everyone who reaches it, so each browser adds a mark of its own.
  if (mayRename && !curatorName()) localStorage.setItem("groupcheck-default-curator", `${name}-${newKey().slice(0, 4)}`);
  if (document.activeElement !== byId("curator")) byId("curator").value = mayRename ? curatorName() : name;
  byId("curator").disabled = !mayRename;
  byId("signature").firstChild.textContent = mayDecide ? "Deciding as " : "Reading only, as ";
}

// Unlike a cookie, what is stored here is not sent to the servers on other ports.
const keepToken = (token) => localStorage.setItem("groupcheck-token", token);

function credentials() {
  const token = usesToken && localStorage.getItem("groupcheck-token");
  return { "X-Curator": encodeURIComponent(curatorName()), ...(token && { Authorization: `Bearer ${encodeURIComponent(token)}` }) };
}
