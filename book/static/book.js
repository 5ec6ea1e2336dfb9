// What the built pages cannot do for themselves: copy a command, head a table's cells for a phone,
// cue a scroll, enlarge a figure.
document.addEventListener("DOMContentLoaded", () => {
  for (const command of document.querySelectorAll(".clnb-table pre")) {
    const button = Object.assign(document.createElement("button"), { textContent: "Copy" });
    button.className = "clnb-copy";
    button.onclick = async () => {
      await navigator.clipboard.writeText(command.textContent);
      button.textContent = "Copied";
    };
    command.before(button);
  }

  for (const cell of document.querySelectorAll("article table.table td")) {
    const heading = cell.closest("table").tHead?.rows[0].cells[cell.cellIndex].textContent.trim();
    if (heading) cell.dataset.heading = heading;
  }

  const scrollers = ".clnb-table > div, .pst-scrollable-table-container, .tag_columns .output pre";
  const cue = (box) => {
    const more = box.scrollLeft + box.clientWidth < box.scrollWidth - 2;
    box.classList.toggle("clnb-more", more);
  };
  const watcher = new ResizeObserver((changes) => changes.forEach((change) => cue(change.target)));
  for (const box of document.querySelectorAll(scrollers)) {
    watcher.observe(box);
    if (box.firstElementChild) new ResizeObserver(() => cue(box)).observe(box.firstElementChild);
    box.addEventListener("scroll", () => cue(box));
  }

  document.querySelector("article")?.addEventListener("click", ({ target }) => {
    if (target.tagName !== "IMG" || target.closest("a")) return;
    const dialog = Object.assign(document.createElement("dialog"), { className: "clnb-large" });
    dialog.append(Object.assign(new Image(), { src: target.src, alt: target.alt }));
    dialog.onclick = () => dialog.close();
    dialog.onclose = () => dialog.remove();
    document.body.append(dialog);
    dialog.showModal();
  });
});
