"""The HTML report: `contents` gathers its data, `page` packs that with the files in assets/."""
