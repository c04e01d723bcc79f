/** Stands for the service that holds the records. */
export async function deleteRecord(id: number): Promise<void> {
  await fetch(`https://records.example/${id}`, { method: "DELETE" });
}
