"""Frequent personal names, in lower case. Those that are also frequent English words are left out."""

_GIVEN_NAMES = """
aaron abdul abigail adam adrian agnieszka ahmad ahmed aisha akira alan albert alberto alejandro alessandro alex
alexander alexandra alexis ali alice alicia alison amanda amelia amina amir amit amy ana anders andre andrea andreas
andrew andrzej angela anil anita anja ann anna anne anthony antoine antonio arjun arthur ashley astrid ava barbara
beatriz ben benjamin beth betty beverly billy bob bobby boris bradley brandon brenda brian brittany bruce bruno bryan
camila camille carl carla carlos carmen carol caroline carolyn catherine charles charlotte chen cheryl chiara chloe
chris christina christine christopher cindy claire clara claudia cody connor courtney craig cynthia dan dana daniel
daniela danielle dave david deborah debra deepak denise dennis derek diana diane diego dieter dmitri donald donna doris
dorothy douglas dylan eduardo edward elena elijah elizabeth ella ellen emily emma eric erica erik erin ethan eugene eva
eve evelyn fatima felipe felix fernando fiona francesca francesco francisco frank fred gabriel gabriela gary george
gerald gina giovanni giulia giuseppe gloria grace greg gregory hana hannah hans harold harry hassan heather heidi helen
helga henry hiroshi hugo ian ibrahim ines ingrid irene irina isaac isabel isabella ivan jack jacob jacqueline james
jamie jan jane janet janice jason javier jean jeff jeffrey jennifer jeremy jerry jesse jessica jill jim joan joao joe
johan john jonas jonathan jorge jose josef joseph joshua josé joyce juan judith judy julia julian julie justin jürgen
karen karl kate katherine kathleen kathryn katie kayla keith kelly kenji kenneth kevin kim kimberly klaus kristen kyle
larry lars laura lauren lawrence lea leila lena leo leon leslie liam linda lisa logan lori louis louise luca lucas lucia
lucy luis lukas luke madison mahmoud manuel marc marco marcus margaret maria marie marilyn mario mark marta martha
martin mary maría mateo matteo matthew maya megan mehmet mei melanie melissa mia michael michelle miguel mike mohamed
mohammed monica muhammad mustafa nadia nancy natalia natalie nathan nicholas nicolas nicole nina noah nora olga oliver
olivia omar oscar pablo pamela paolo patricia patrick paul paula pedro peter petra philip pierre piotr pooja priya
rachel rafael rahul raj rajesh ralph randy ravi raymond rebecca ricardo richard rita robert roberto roger ronald rosa
roy russell ruth ryan sabine sakura sam samantha samuel sandra sanjay sara sarah scott sean sebastian sergei sergio
shannon sharon shawn shirley silvia simon sofia sophia sophie stacy stefan stephanie stephen steve steven sunil susan
sven takashi tammy tara tatiana teresa terry theresa thomas tiffany tim timothy tina todd tom tomas tony tracy travis
tyler ursula uwe valentina vanessa victor victoria vikram vincent vladimir walter wayne wei wendy william willie
wolfgang yuki yusuf zachary zainab zoe
"""
_SURNAMES = """
adams allen alvarez anderson andersson bailey baker bauer becker bennett bernard bianchi campbell carter castillo chang
chavez choi clark cohen collins cooper costa cruz davies davis diaz doe dubois edwards evans fernandez ferrari fischer
flores garcia garcía gomez gonzalez gupta gutierrez hansen harris hernandez hoffmann howard huang hughes ito ivanov
jackson jansen jensen jimenez johansson johnson jones kato kaur khan kobayashi kowalski kumar lee lewis li lin liu lopez
martinez mendoza meyer miller mitchell moore morales moreau morgan morris mueller muller murphy myers müller nakamura
nelson nguyen nielsen novak nowak okafor oliveira ortiz parker patel pereira perez peterson petrov phillips ramirez
ramos reyes richardson rivera roberts robinson rodriguez rogers ross rossi ruiz russo sanchez sanders santos sato
schmidt schneider schulz shah sharma silva singh smith stewart suzuki takahashi tanaka taylor thompson torres tran
turner wagner walker wang watanabe watson weber williams wilson wong wright wu yamamoto yang yilmaz zhang zhao zhou
"""

GIVEN_NAMES = frozenset(_GIVEN_NAMES.split())
KNOWN_NAMES = GIVEN_NAMES | frozenset(_SURNAMES.split())
