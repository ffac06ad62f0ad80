export function saveFile(contents: Blob, name: string): void {
  const link = document.createElement('a');
  // With its own type, a file that is opened instead of saved could run as a page of this origin.
  link.href = URL.createObjectURL(new Blob([contents], { type: 'application/octet-stream' }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
