"""One model-written paragraph in several languages, and some code."""

PROSE = {
    "en": "The ferry leaves the harbour at nine, and crosses the bay in about an hour. Most of its "
    "passengers are farmers who take their sheep to the market on the island. When the wind is "
    "strong, the captain waits for better weather, and everyone drinks tea in the small station. "
    "Children like to stand at the front and count the birds that follow the boat.",
    "de": "Die Fähre verlässt den Hafen um neun Uhr und überquert die Bucht in etwa einer Stunde. "
    "Die meisten Fahrgäste sind Bauern, die ihre Schafe zum Markt auf der Insel bringen. Bei "
    "starkem Wind wartet der Kapitän auf besseres Wetter, und alle trinken Tee.",
    "id": "Kapal feri meninggalkan pelabuhan pukul sembilan dan menyeberangi teluk dalam waktu "
    "sekitar satu jam. Sebagian besar penumpangnya adalah petani yang membawa domba mereka ke "
    "pasar di pulau. Ketika angin kencang, kapten menunggu cuaca yang lebih baik.",
    "nb": "Fergen forlater havnen klokken ni og krysser bukten på omtrent en time. De fleste "
    "passasjerene er bønder som tar med sauene sine til markedet på øya. Når det blåser mye, "
    "venter kapteinen på bedre vær, og ingen får reise noe sted.",
    "zh-Hans": "渡轮九点离开港口，大约一个小时就能穿过海湾。大多数乘客是农民，"
    "他们把羊带到岛上的市场。"
    "风大的时候，船长会等天气好转，大家就在小车站里喝茶。孩子们喜欢站在船头数跟着船飞的鸟。",
    "zh-Hant": "渡輪九點離開港口，大約一個小時就能穿過海灣。大多數乘客是農民，"
    "他們把羊帶到島上的市場。"
    "風大的時候，船長會等天氣好轉，大家就在小車站裡喝茶。孩子們喜歡站在船頭數跟著船飛的鳥。",
    "th": "เรือข้ามฟากออกจากท่าเวลาเก้าโมงและข้ามอ่าวในเวลาประมาณหนึ่งชั่วโมง "
    "ผู้โดยสารส่วนใหญ่เป็นชาวนาที่นำแกะไปขายที่ตลาดบนเกาะ "
    "เมื่อลมแรงกัปตันจะรอให้อากาศดีขึ้นและทุกคนก็ดื่มชาในสถานีเล็ก",
    "ar": "تغادر العبارة الميناء في الساعة التاسعة، وتعبر الخليج في نحو ساعة. معظم ركابها مزارعون "
    "يأخذون أغنامهم إلى السوق في الجزيرة. وعندما تشتد الرياح، ينتظر القبطان تحسن الطقس، "
    "ويشرب الجميع الشاي في المحطة الصغيرة.",
    "hi": "नौका नौ बजे बंदरगाह से निकलती है और लगभग एक घंटे में खाड़ी पार करती है। "
    "ज़्यादातर यात्री किसान हैं जो अपनी भेड़ों को द्वीप के बाज़ार में ले जाते हैं। "
    "तेज़ हवा होने पर कप्तान बेहतर मौसम का इंतज़ार करता है।",
}
CODE = (
    "def fly(height):\n    # The wind decides.\n    return min(height, wind())\n",
    "#include <stdio.h>\n\nint main(void) {\n  puts(name);\n  return 0;\n}\n",
    "package kites\n\nfunc Fly(height int) int {\n\treturn height\n}\n",
    "SELECT name, height\nFROM kites\nWHERE height > 10;\n",
    '#!/bin/sh\nfor kite in *.txt; do\n  wc -l "$kite"\ndone\n',
    "function fly(a){return a.map(function(b){return b+1})};",
)
