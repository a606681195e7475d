// The page computes nothing: each answer comes from the integer model, as escaped HTML.
const form = document.querySelector("#try form"), answer = document.querySelector("#answer");
const fields = [...form.querySelectorAll(".fields input, .fields select")], row = document.querySelector("#row");
let latest = 0, timer;

async function ask(path, options, use) {
  const mine = ++latest;
  answer.setAttribute("aria-busy", "true");
  try {
    const text = await (await fetch(path, options)).text();
    if (mine === latest) use(text);
  } catch {
    answer.textContent = "The server has stopped. Run sheffer explain --serve again.";
  }
  if (mine === latest) answer.removeAttribute("aria-busy");
}

function explain() {
  const body = JSON.stringify(fields.map(field => field.value));
  ask("explain", {method: "POST", headers: {"Content-Type": "application/json"}, body}, text => answer.innerHTML = text);
}

function load() {
  if (row.value && row.checkValidity()) ask(`rows/${Number(row.value)}`, {}, text => {
    JSON.parse(text).forEach((value, place) => fields[place].value = value);
    explain();
  });
}

form.addEventListener("input", event => {
  clearTimeout(timer);
  timer = setTimeout(event.target === row ? load : explain, 120);
});
form.addEventListener("submit", event => event.preventDefault());
row ? load() : explain();
