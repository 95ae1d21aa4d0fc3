function setUpSearch(form) {
  const container = form.closest(".records");
  const pageSize = Number(container.dataset.pageSize);
  const columns = JSON.parse(container.querySelector("script").textContent);
  const allRows = [...columns[0].codes.keys()];
  const { query, previous, next, status } = form.elements;
  let matchingRows = allRows;
  let start = 0;

  function createRow(rowIndex) {
    const row = document.createElement("tr");
    for (const { name, values, codes } of columns) {
      const cell = row.insertCell();
      cell.dataset.column = name;
      cell.appendChild(document.createElement("div")).textContent = values[codes[rowIndex]];
    }
    return row;
  }
  function showPage(pageStart) {
    start = pageStart;
    const rows = matchingRows.slice(start, start + pageSize);
    container.querySelector("tbody").replaceChildren(...rows.map(createRow));
    container.querySelector(".wide").scrollTop = 0;
    const [first, last, total] = [start + 1, start + rows.length, matchingRows.length].map(count => count.toLocaleString("en"));
    status.value = rows.length ? `Rows ${first} to ${last} of ${total}` : "No row matches";
    previous.disabled = start === 0;
    next.disabled = start + pageSize >= matchingRows.length;
    previous.hidden = next.hidden = allRows.length <= pageSize;
  }
  // Rows with a cell that equals the query come first, so that R1 is not lost among R10 and R100.
  function searchRows() {
    const text = query.value.trim().toLowerCase();
    const ranks = new Uint8Array(allRows.length);
    for (const { values, codes } of columns) {
      const valueRanks = values.map(value => String(value).toLowerCase()).map(value => value === text ? 2 : Number(value.includes(text)));
      codes.forEach((code, row) => { ranks[row] = Math.max(ranks[row], valueRanks[code]); });
    }
    matchingRows = text ? [2, 1].flatMap(rank => allRows.filter(row => ranks[row] === rank)) : allRows;
    showPage(0);
  }
  query.addEventListener("input", searchRows);
  previous.addEventListener("click", () => showPage(start - pageSize));
  next.addEventListener("click", () => showPage(start + pageSize));
  form.addEventListener("submit", event => event.preventDefault());
  showPage(0);
}
document.querySelectorAll(".records form").forEach(setUpSearch);
