// node spider.js SEED PAGES: crawl with spider-rs, which `make bench` installs. It stores nothing.
const { Website } = require("../build/spider-rs/node_modules/@spider-rs/spider-rs");

const [seed, wanted] = process.argv.slice(2);
const website = new Website(seed);
website.withRespectRobotsTxt(true).withReturnPageLinks(true).withDelay(0).build();
website.crawl(() => {}).then(() => process.exit(website.getLinks().length < Number(wanted) ? 1 : 0));
