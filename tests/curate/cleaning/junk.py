"""Junk pages in English and Chinese, made from model-written word lists and templates."""

import random

MATERIAL = {
    "en": {
        "join": " ",
        "menu": "Home|About Us|Products|Services|Pricing|Blog|News|Careers|Contact|Support|FAQ|"
        "Login|Register|My Account|Cart|Wishlist|Men|Women|Kids|Home and Garden|Electronics|"
        "Books|Sports|Gift Cards|Store Locator|Terms of Use|Privacy Policy|Site Map|Back to Top|"
        "Deals of the Day|Track Order|Returns|Shipping|Press|Investors|Partners|Events|Forum|"
        "Downloads|Reviews|Brands|Clearance|New Arrivals|Best Sellers|Help Center|Accessibility",
        "topics": "running shoes|car insurance|web hosting|payday loans|hotel deals|phone cases",
        "filler": "cheap|best|buy|online|discount|sale|near me|free|top|quality|wholesale|price|"
        "review|coupon|fast|new|local|for men|for women|with delivery|of the year|to order",
        "sentences": "Join the club today and get the best offers that we have.|"
        "The page that you asked for could not be found.|Thanks to all of you for the great post!|"
        "This item is out of stock and will be back soon.|Please wait while the player is loading.",
        "teaser": "Find out what the experts have to say about {} and",
        "counters": "{} likes|{} comments|{} views|Share this|Reply|Read more",
    },
    "zh": {
        "join": "",
        "menu": "首页|关于我们|产品中心|新闻动态|解决方案|客户案例|人才招聘|联系我们|登录|注册|"
        "我的订单|购物车|收藏夹|男装|女装|母婴|家居|数码|图书|运动户外|礼品卡|门店查询|使用条款|"
        "隐私政策|网站地图|返回顶部|今日特价|物流查询|售后服务|帮助中心|财经|体育|娱乐|科技|汽车|"
        "房产|教育|旅游|健康|军事|视频|论坛|博客|下载|品牌|友情链接",
        "topics": "搬家公司|二手手机|装修设计|小额贷款|特价机票|减肥产品",
        "filler": "便宜的|最好的|哪家好|价格|多少钱|批发|厂家|排名|北京|上海|广州|深圳|正规|专业|"
        "推荐|优惠|电话|怎么样|在线|官网|加盟|有哪些",
        "sentences": "今天加入会员就可以在本店享受最好的优惠。|"
        "您访问的页面不存在或者已经被删除了。|楼主说得太好了，我也是这样想的！|该商品已经售完，我们会在到货的时候通知您。|"
        "播放器正在加载，请耐心地等待一会儿。",
        "teaser": "看看专家是怎样评价{}的，以及",
        "counters": "{}人点赞|评论({})|阅读：{}|分享到微博|回复|阅读全文",
    },
}
SYMBOLS = "#$%^&*@!~+=<>{}[]|\\/★☆◆■▲→※§¤"


def junk(lang, count=12, seed=0):
    """(kind, text) pairs: `count` of each kind."""
    rng = random.Random(seed)
    join, teaser = MATERIAL[lang]["join"], MATERIAL[lang]["teaser"]
    menu, topics, filler, sentences, counters = (
        MATERIAL[lang][name].split("|")
        for name in ("menu", "topics", "filler", "sentences", "counters")
    )

    def many(make, separator):
        return separator.join(make() for _ in range(rng.randint(25, 90)))

    def pick(options):
        return lambda: rng.choice(options)

    def links():
        return rng.sample(menu, rng.randint(30, len(menu)))

    def noise():
        return "".join(rng.choices(SYMBOLS, k=rng.randint(2, 9)))

    def stuffed(topic):
        return lambda: join.join([rng.choice(filler), topic, rng.choice(filler)])

    kinds = {
        "menu lines": lambda: "\n".join(links()),
        "menu bar": lambda: rng.choice([" | ", " > ", " · ", " "]).join(links()),
        "bulleted menu": lambda: "\n".join(f"• {link}" for link in links()),
        "keyword list": lambda: many(stuffed(rng.choice(topics)), rng.choice([", ", " ", "\n"])),
        "keywords in prose": lambda: rng.choice(sentences) + many(stuffed(rng.choice(topics)), " "),
        "repeated line": lambda: many(pick(rng.sample(sentences, 1)), "\n"),
        "repeated sentences": lambda: many(pick(sentences), join),
        "numbered repeats": lambda: many(lambda: f"{rng.randrange(999)} {sentences[1]}", "\n"),
        "symbols": lambda: many(noise, " "),
        "symbols and words": lambda: many(lambda: noise() + rng.choice(menu + filler), " "),
        "hashtags": lambda: many(lambda: "#" + rng.choice(menu + filler).replace(" ", ""), " "),
        "numbers": lambda: sentences[0] + many(lambda: f"{rng.random() * 999:.2f}", " "),
        "teasers": lambda: "\n".join(teaser.format(link) + "..." for link in links()),
        "counters": lambda: many(lambda: rng.choice(counters).format(rng.randrange(999)), "\n"),
        "hex dump": lambda: many(lambda: rng.randbytes(12).hex(), " "),
    }
    return [(kind, make()) for kind, make in kinds.items() for _ in range(count)]
