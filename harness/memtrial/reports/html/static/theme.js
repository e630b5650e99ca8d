// Light or dark: the system's choice, until the reader makes one.

function startTheme() {
  const button = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const other = () => ((root.dataset.theme ?? (system.matches ? "dark" : "light")) === "dark" ? "light" : "dark");
  const label = () => {
    button.textContent = other() === "dark" ? "Dark" : "Light";
    button.ariaLabel = `Switch to the ${other()} theme`;
  };
  const withStorage = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null; // a sandboxed viewer has none
    }
  };

  const saved = withStorage((storage) => storage.getItem("memtrial-theme"));
  if (saved) root.dataset.theme = saved;
  button.addEventListener("click", () => {
    root.dataset.theme = other();
    withStorage((storage) => storage.setItem("memtrial-theme", root.dataset.theme));
    label();
  });
  system.addEventListener("change", label);
  label();
  button.hidden = false;
}

startTheme();
